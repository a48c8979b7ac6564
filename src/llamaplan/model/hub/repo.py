"""A Hugging Face repo's file list, headers and config, read once and then cached."""

import contextlib
import hashlib
import json
import os
import time
from collections.abc import Callable
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from llamaplan.basics.files import cache_folder, write_atomically
from llamaplan.basics.text import decode, printable
from llamaplan.domain import InputError
from llamaplan.model.gguf.reader import GgufHeader, TensorInfo, read_header
from llamaplan.model.gguf.shards import Shard
from llamaplan.model.hub.client import HubClient, HubUnreachableError, RepoFile
from llamaplan.model.limits import MAX_CONFIG_BYTES

_CACHE_VERSION = 1
_LISTING_FRESH_S = 24 * 3600

_Value = TypeVar("_Value")


class HubRepo:
    def __init__(self, name: str) -> None:
        self.name = name
        self._endpoint = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")

    @cached_property
    def files(self) -> dict[str, RepoFile]:
        path = self._cache_path("files")
        saved = _recall(path, _files_from_json)
        if saved is not None and (
            _offline() or time.time() - path.stat().st_mtime < _LISTING_FRESH_S
        ):
            return saved
        try:
            files = self._connect().list_files()
        except HubUnreachableError:
            if saved is None:
                raise
            return saved
        _save(path, files)
        return files

    def shard(self, path: str) -> Shard:
        file, name = self.files[path], printable(path)
        cache_path = self._cache_path(path, *file)
        header = _recall(cache_path, _header_from_json)
        if header is None:
            client = self._connect()
            header = read_header(
                lambda at, length: client.read_range(path, at, min(length, file.size_bytes - at)),
                name,
            )
            _save(cache_path, asdict(header))
        return Shard(name, header, file.size_bytes)

    def config_text(self) -> str:
        file = self.files.get("config.json")
        if file is None or file.size_bytes > MAX_CONFIG_BYTES:
            raise InputError(
                f"{self.name} holds no GGUF file and no usable config.json. "
                "Name a repo with the model's GGUF files; their names often end in -GGUF."
            )
        cache_path = self._cache_path("config.json", *file)
        text = _recall(cache_path, str)
        if text is None:
            text = decode(self._connect().read_range("config.json", 0, file.size_bytes))
            _save(cache_path, text)
        return text

    def _connect(self) -> HubClient:
        if _offline():
            raise HubUnreachableError(
                f"HF_HUB_OFFLINE is set, and what is needed of {self.name} is not cached. "
                "Unset it, or use a catalogue name or a file."
            )
        return HubClient(self._endpoint, self.name)

    def _cache_path(self, *identity: object) -> Path:
        key = json.dumps([self._endpoint, self.name, *identity]).encode()
        return cache_folder() / f"hub-v{_CACHE_VERSION}" / f"{hashlib.sha256(key).hexdigest()}.json"


def _offline() -> bool:
    return os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "true", "yes", "on")


def _recall(path: Path, parse: Callable[[Any], _Value]) -> _Value | None:
    """A damaged entry counts as absent, and is fetched again."""
    try:
        return parse(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError, KeyError, AttributeError):
        return None


def _save(path: Path, content: object) -> None:
    with contextlib.suppress(InputError):  # a full disk costs only another request next time
        write_atomically(path, json.dumps(content))


def _files_from_json(saved: Any) -> dict[str, RepoFile]:
    return {path: RepoFile(*file) for path, file in saved.items()}


def _header_from_json(saved: Any) -> GgufHeader:
    return GgufHeader(
        {key: tuple(v) if isinstance(v, list) else v for key, v in saved["values"].items()},
        tuple(TensorInfo(name, tuple(shape), *rest) for name, shape, *rest in saved["tensors"]),
        saved["data_start"],
    )
