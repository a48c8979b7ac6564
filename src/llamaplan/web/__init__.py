"""The what-if page and its JSON API."""

from llamaplan.web.app import create_app
from llamaplan.web.server import address_of, listen, server_for
from llamaplan.web.shelf import Shelf, fill_shelf

__all__ = ["Shelf", "address_of", "create_app", "fill_shelf", "listen", "server_for"]
