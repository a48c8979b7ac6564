"""The page and its JSON API."""

from llamaplan.web.inputs import PageInputs, read_inputs
from llamaplan.web.server import address_of, listen, server_for
