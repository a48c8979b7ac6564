"""Quant names, as people type them and as they appear in file names."""

import difflib
import re
from collections.abc import Iterable
from functools import lru_cache

from llamaplan.basics.text import printable
from llamaplan.domain import InputError
from llamaplan.model.quants.tensor_types import TensorType, find_type, tensor_type
from llamaplan.model.tables import read_table

DEFAULT_QUANT = "Q4_K_M"
_WORD = r"(?:(?:I|T)?Q\d(?:_[A-Z0-9]{1,4}){1,3}|(?:MX|NV)FP4(?:_MOE|_R8)?|BF16|FP?16|FP?32)"
_WORDS = re.compile(rf"(?<![A-Z0-9]){_WORD}(?![A-Z0-9])", re.IGNORECASE)
_LABELS = re.compile(rf"(?<![A-Z0-9])(?:(?:UD|mix|smol)-)?{_WORD}(?![A-Z0-9])", re.IGNORECASE)


def standard_quants() -> list[str]:
    return list(read_table("quants.toml")["standard"])


def standard_name(quant: str) -> str | None:
    """llama-quantize's name for this quant, if it makes one."""
    table = read_table("quants.toml")
    name = str(table["synonyms"].get(quant.upper(), quant.upper()))
    return name if name in table["standard"] else None


def file_type_id(quant: str) -> int | None:
    name = standard_name(quant)
    return int(read_table("quants.toml")["standard"][name][1]) if name else None


def quant_words(text: str) -> list[str]:
    """`custom IQ3_S/IQ4_XS` holds two."""
    return [word.upper() for word in _WORDS.findall(text)]


def main_type(word: str) -> TensorType | None:
    """The type of most matrices in a quant: q4_K for Q4_K_M, and for Q4_K_XL."""
    if name := standard_name(word):
        return tensor_type(read_table("quants.toml")["standard"][name][0])
    if kind := find_type(word):
        return kind
    stem = re.sub(r"(_(?:XXS|XS|S|M|L|XL|XXL|R\d)|(?<=_K)L)$", "", word.upper())
    if stem == word.upper():
        return None
    return tensor_type("q8_0") if stem == "Q8_K" else main_type(stem)


def quant_in_name(file_name: str) -> str | None:
    labels = _LABELS.findall(file_name)
    return _spelled(labels[-1]) if labels else None


def split_off_quant(name: str) -> tuple[str, str | None]:
    """`Qwen3-32B-UD-Q4_K_XL` is `Qwen3-32B` and `UD-Q4_K_XL`."""
    last = next(reversed(list(_LABELS.finditer(name))), None)
    if last is None or not last.start() or last.end() < len(name):
        return name, None
    return name[: last.start()].rstrip("-._ "), _spelled(last[0])


def match_quant(typed: str, offered: Iterable[str]) -> str | None:
    """The offered quant that `typed` means: case, dashes and a left-out `UD-` do not matter."""
    by_key = {_key(quant): quant for quant in offered}
    synonyms = read_table("quants.toml")["synonyms"]
    meant = [typed, synonyms.get(typed.upper(), typed)]
    meant += [short for short, full in synonyms.items() if full == typed.upper()]
    keys = [prefix + _key(name) for prefix in ("", "UD", "MIX") for name in meant]
    return next((by_key[key] for key in keys if key in by_key), None)


def resolve_quant(typed: str, offered: list[str], owner: str) -> str:
    """An offered quant, or any other well-formed name whose types can be guessed."""
    if match := match_quant(typed, offered):
        return match
    if _LABELS.fullmatch(typed):
        kind = main_type(quant_words(typed)[0])
        if kind and kind.scale:
            return _spelled(typed)
    raise unknown_quant(typed, offered, owner)


def unknown_quant(typed: str, offered: list[str], owner: str) -> InputError:
    close = difflib.get_close_matches(typed.upper(), offered, n=3, cutoff=0.6)
    hint = f"Did you mean {' or '.join(close)}? " if close else ""
    return InputError(
        printable(f"{owner} has no quant '{typed}'. {hint}It has: {', '.join(offered)}.")
    )


@lru_cache(maxsize=1024)
def _key(quant: str) -> str:
    return re.sub(r"[-_ ]", "", quant.upper())


def _spelled(label: str) -> str:
    return re.sub("^(MIX|SMOL)-", lambda match: match[0].lower(), label.upper())
