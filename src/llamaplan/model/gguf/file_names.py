"""Finding a model's files among those of a folder or a repo, by their names alone."""

import glob
import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from llamaplan.basics.text import printable
from llamaplan.domain import InputError
from llamaplan.model.limits import MAX_SHARDS
from llamaplan.model.quants.names import DEFAULT_QUANT, match_quant, quant_in_name, unknown_quant

_SHARD = re.compile(r"(.*)-([0-9]{5})-of-([0-9]{5})(\.gguf)", re.IGNORECASE | re.DOTALL)
_COMPANIONS = re.compile(r"mmproj|^imatrix|imatrix[^-]*\.gguf$", re.IGNORECASE)
_DRAFT = re.compile(r"(mtp|eagle3|dflash|dspark)-.*\.gguf", re.IGNORECASE | re.DOTALL)


def shard_names(name: str) -> list[str]:
    """All the shards of the file with this name; itself if it is not split."""
    match = _SHARD.fullmatch(name)
    if not match or not 1 <= int(match[2]) <= int(match[3]):
        return [name]
    stem, _, count, extension = match.groups()
    if int(count) > MAX_SHARDS:
        raise InputError(
            f"{printable(name)} is one of {int(count):,} shards, over the limit of "
            f"{MAX_SHARDS:,}. Merge them with llama-gguf-split."
        )
    return [f"{stem}-{number:05}-of-{count}{extension}" for number in range(1, int(count) + 1)]


def plain_stem(name: str) -> str:
    """A file's name without its shard number and extension."""
    match = _SHARD.fullmatch(name)
    return printable(match[1] if match else re.sub(r"(?i)\.gguf$", "", name))


def check_all_present(needed: list[str], missing: list[str], place: str) -> None:
    if missing:
        raise InputError(
            printable(
                f"{len(missing)} of the model's {len(needed)} shards cannot be found in {place}: "
                f"{', '.join(missing[:3])}{', ...' * (len(missing) > 3)}. "
                "Download them all into one folder."
            )
        )


def files_by_quant(paths: Iterable[str]) -> dict[str, str]:
    """One file of each model among these relative paths. Of rivals, the plainest name wins."""
    found: dict[str, str] = {}
    for path in sorted(paths, key=lambda path: (len(plain_stem(path)), path)):
        name = PurePosixPath(path).name
        if name.lower().endswith(".gguf") and not (_COMPANIONS.search(name) or draft_kind(path)):
            found.setdefault(quant_in_name(path) or plain_stem(name), path)
    return found


def draft_kind(path: str) -> str | None:
    """Of a side file, which has a quant's name but is no model."""
    match = _DRAFT.fullmatch(PurePosixPath(path).name)
    return match[1].lower() if match else None


def shares_tag(quant: str, path: str, paths: Iterable[str]) -> bool:
    """-hf REPO:TAG takes the first path that holds the tag, so F16 can load BF16."""
    holds_tag = re.compile(re.escape(quant) + "[.-]", re.IGNORECASE).search
    rivals = {plain_stem(other) for other in paths if holds_tag(other) and "mmproj" not in other}
    return rivals != {plain_stem(path)}


def shard_pattern(path: str) -> str:
    """A glob for all the shards of this file, however many a later upload has."""
    match = _SHARD.fullmatch(path)
    return glob.escape(match[1]) + "-?????-of-?????" + match[4] if match else glob.escape(path)


def choose_quant(typed: str | None, offered: list[str], place: str) -> str:
    if typed is None:
        usual = match_quant(DEFAULT_QUANT, offered) or match_quant("Q4_K_XL", offered)
        return usual or offered[len(offered) // 2]
    if quant := match_quant(typed, offered):
        return quant
    raise unknown_quant(typed, offered, place)
