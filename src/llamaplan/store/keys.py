"""What makes two runs comparable."""

import hashlib
import secrets

from llamaplan.domain import Build
from llamaplan.store.codec import encode


def digest(*parts: object) -> str:
    return hashlib.sha256(encode(parts).encode()).hexdigest()[:12]


def new_id() -> str:
    return secrets.token_hex(4)


def build_key(build: Build) -> str:
    """A build that is only described is known by its number; a real one by more."""
    if build.folder is None:
        return digest(build.family, build.number or build.commit)
    return digest(build.family, build.number, build.commit, build.cpu_features)
