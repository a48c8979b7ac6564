"""The command line. Only this package and the page print or exit."""

from llamaplan.cli.app import main
