"""Which file a result is about: its name, size and SHA-256."""

import hashlib
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from llamaplan.basics.files import cache_folder, write_atomically
from llamaplan.basics.progress import Progress, Update
from llamaplan.basics.sizes import GIB, MIB
from llamaplan.domain import InputError, ModelInfo
from llamaplan.model import load_model
from llamaplan.model.gguf.file_names import shard_names
from llamaplan.report.documents.blocks import Fact
from llamaplan.report.documents.privacy import Redactor
from llamaplan.store import digest

_CHUNK_BYTES = 8 * MIB
_TYPE_SOURCES = {
    "header": "the file's header",
    "recipe": "the published file's recipe",
    "rules": "the quantizer's rules",
    "guessed": "a guessed recipe",
}


@dataclass(frozen=True, slots=True)
class ModelFiles:
    redactor: Redactor
    hashing: bool
    progress: Progress

    def facts(self, model: ModelInfo, *, stand_in: bool = False) -> list[Fact]:
        size = f"{model.size_bytes / GIB:,.2f} GiB" if model.size_bytes >= GIB else None
        size = size or f"{model.size_bytes / MIB:,.1f} MiB"
        about = f"({size} of weights, {model.bits_per_weight:.2f} bits each)"
        facts = [Fact("Model", model.label, about)]
        if model.hf_ref:
            facts.append(Fact("Download", model.hf_ref))
        types = f"Shapes and types are from {_TYPE_SOURCES[model.type_source]}."
        if stand_in:
            return [*facts, Fact("File", "", f"none: a stand-in with random weights ran. {types}")]
        if model.path is None:
            return [*facts, Fact("File", "", f"none on this machine, so no SHA-256. {types}")]
        return [*facts, *self._files(model, model.path)]

    def _files(self, model: ModelInfo, first: Path) -> list[Fact]:
        name = self.redactor.text(first.name)
        try:
            now = load_model(first)
            if now.size_bytes != model.size_bytes or now.path is None:
                return [Fact("File", name, "has changed size since the run, so no SHA-256.")]
            shards = [first.with_name(shard) for shard in shard_names(first.name)]
            return [fact for shard in shards for fact in self._shard(shard)]
        except (InputError, OSError):
            return [Fact("File", name, "is gone or can no longer be read, so no SHA-256.")]

    def _shard(self, path: Path) -> list[Fact]:
        return [
            Fact("File", self.redactor.text(path.name), f"({path.stat().st_size:,} bytes)"),
            Fact("SHA-256", sha256(path, self.progress))
            if self.hashing
            else Fact("SHA-256", "", "not computed"),
        ]


def sha256(path: Path, progress: Progress) -> str:
    """Kept by path, size and time of change, since a large model takes minutes to read."""
    status = path.stat()
    kept = cache_folder() / "sha256" / digest(path.resolve(), status.st_size, status.st_mtime_ns)
    with suppress(OSError, ValueError):
        if re.fullmatch("[0-9a-f]{64}", known := kept.read_text("ascii")):
            return known
    running = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            running.update(chunk)
            progress(Update(f"Hashing {path.name}", file.tell() / status.st_size))
    with suppress(InputError):  # a cache that cannot be written only costs time
        write_atomically(kept, running.hexdigest())
    return running.hexdigest()
