"""What llamaplan keeps between commands, in one SQLite file."""

from llamaplan.store.codec import decode, encode
from llamaplan.store.keys import build_key, counts_for, digest, new_id
from llamaplan.store.store import Store
