"""Models on this machine: a GGUF file, a config.json, or a folder of either."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from llamaplan.basics.sizes import GIB
from llamaplan.basics.text import decode, printable, read_text
from llamaplan.domain import InputError, Model, Warn
from llamaplan.model.architectures.hf_config import config_quants, model_from_config
from llamaplan.model.gguf.file_names import (
    check_all_present,
    choose_quant,
    files_by_quant,
    plain_stem,
    shard_names,
)
from llamaplan.model.gguf.reader import read_header
from llamaplan.model.gguf.shards import Shard, collect_shards, model_from_shards
from llamaplan.model.limits import MAX_CONFIG_BYTES, MAX_HEADER_BYTES
from llamaplan.model.quants.names import match_quant, quant_in_name, split_off_quant

# A small file with under this share of its data is a header cut on purpose, as by `head -c`.
_HEADER_ONLY_SHARE = 0.05
_MOST_NAMES = 8


def load_local(path: Path, quant: str | None) -> Model:
    """`path` is absolute but unresolved: in Hugging Face's cache, only the links have siblings."""
    with _explaining_faults(path):
        if path.is_dir():
            return _load_folder(path, quant)
        if not is_single_gguf(path):
            return _load_config(path, quant)
        model = _load_gguf(path)
    if quant and not match_quant(quant, [model.quant]):
        raise InputError(
            printable(f"{path} is {model.quant}, not {quant}. Name the other quant's own file.")
        )
    return model


def local_quants(path: Path) -> list[str]:
    with _explaining_faults(path):
        if is_single_gguf(path):
            return [_load_gguf(path).quant]
        if path.is_dir() and (files := _ggufs_in(path)):
            return list(files)
        return config_quants(config_text(path), str(path))


def is_single_gguf(path: Path) -> bool:
    """Neither a folder nor JSON. Blobs have no extension, so the content decides."""
    with _explaining_faults(path):
        if path.is_dir():
            return False
        if not path.is_file():  # opening a pipe would wait for ever
            raise InputError(f"{printable(str(path))} is not a regular file. Name a GGUF file.")
        with path.open("rb") as file:
            start = decode(file.read(64)).lstrip()
    return not start.startswith("{") and path.suffix.lower() != ".json"


@contextmanager
def _explaining_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot read {printable(str(error.filename or path))}: {error.strerror}. "
            "Check the path and its permissions."
        ) from error


def _ggufs_in(folder: Path) -> dict[str, Path]:
    """By quant, smallest first. Repos keep split files one folder down."""
    found = files_by_quant(_gguf_paths(folder))

    def size_bytes(quant: str) -> int:
        shards = [folder / name for name in shard_names(found[quant])]
        return sum(shard.stat().st_size for shard in shards if shard.exists())

    return {quant: folder / found[quant] for quant in sorted(found, key=size_bytes)}


def _gguf_paths(folder: Path) -> list[str]:
    paths = [*folder.glob("*.gguf"), *folder.glob("*/*.gguf")]
    return [path.relative_to(folder).as_posix() for path in paths]


def _title(path: Path) -> str:
    return split_off_quant(plain_stem(path.name))[0]


def _refuse_several_models(folder: Path, quant: str | None) -> None:
    """Files whose names start with the same title are variants of one."""
    alone = (files_by_quant([path]) for path in _gguf_paths(folder))
    paths = [Path(path) for own in alone for q, path in own.items() if quant in (None, q)]
    titles = sorted({_title(path).lower() for path in paths if quant_in_name(path.name)})
    if not all(title.startswith(titles[0]) for title in titles):
        names = ", ".join(sorted(path.name for path in paths)[:_MOST_NAMES])
        raise InputError(printable(f"{folder} holds several models. Name one's file: {names}."))


def _load_folder(folder: Path, typed_quant: str | None) -> Model:
    files, config = _ggufs_in(folder), folder / "config.json"
    if config.is_file() and not (match_quant(typed_quant, files) if typed_quant else files):
        return _load_config(config, typed_quant)
    if not files:
        raise InputError(
            f"{printable(str(folder))} holds no GGUF file and no config.json. Name a model's file."
        )
    quant = choose_quant(typed_quant, list(files), str(folder))
    _refuse_several_models(folder, quant if typed_quant else None)
    model = _load_gguf(files[quant])
    if typed_quant or len(files) == 1:
        return model
    return replace(model, warnings=(Warn.DEFAULT_QUANT(quant=quant), *model.warnings))


def config_text(path: Path) -> str:
    """Of the file, or of the one in the folder."""
    file = path / "config.json" if path.is_dir() else path
    return read_text(file, what="model config", limit_bytes=MAX_CONFIG_BYTES)


def _load_config(path: Path, quant: str | None) -> Model:
    name = printable(path.parent.name if path.name == "config.json" else path.stem)
    return model_from_config(config_text(path), quant, name=name, place=str(path))


def _load_gguf(path: Path) -> Model:
    names = shard_names(path.name)
    paths = [path.with_name(name) for name in names]
    check_all_present(names, [p.name for p in paths if not p.is_file()], str(path.parent))
    shards = collect_shards(map(_read_shard, paths))
    model = model_from_shards(shards, spec=str(paths[0]), fallback_name=_title(path))
    bare = [shard for shard in shards if not _has_weights(shard)]
    if not bare:
        return replace(model, path=paths[0])
    warning = Warn.HEADER_ONLY(name=bare[0].name)
    return replace(model, warnings=(*model.warnings, warning))


def _read_shard(path: Path) -> Shard:
    name = printable(path.name)
    with path.open("rb") as file:

        def read_range(offset: int, length: int) -> bytes:
            file.seek(offset)
            return file.read(length)

        return Shard(name, read_header(read_range, name), path.stat().st_size)


def _has_weights(shard: Shard) -> bool:
    needed = shard.needed_data_bytes()
    if shard.data_bytes >= needed:
        return True
    if shard.file_bytes <= MAX_HEADER_BYTES and shard.data_bytes < _HEADER_ONLY_SHARE * needed:
        return False
    whole = shard.header.data_start + needed
    raise InputError(
        f"{shard.name} is cut off: it has {shard.file_bytes:,} of its {whole:,} bytes "
        f"({whole / GIB:.1f} GiB). Finish the download, or download it again."
    )
