"""Token counts as people type them."""

import re
from collections.abc import Iterable

from llamaplan.domain.errors import InputError

MAX_TOKENS = 2**24
_GROUPED = r"\d{1,3}(?:[,_' ]\d{3})+"


def parse_tokens(text: str | int) -> int:
    """`65536`, `65,536` or `64k`. As for contexts everywhere, k is 1024."""
    typed = str(text).strip().lower().removesuffix("tokens").rstrip()
    if re.fullmatch(_GROUPED, typed):
        typed = re.sub(r"\D", "", typed)
    match = re.fullmatch(r"(\d{1,12})|(\d{1,12}(?:\.\d{1,6})?) ?([km])i?", typed)
    if not match:
        raise InputError(f"'{text}' is not a token count. Write it as 4096, 65,536 or 64k.")
    tokens = int(match[1] or float(match[2]) * (1024 if match[3] == "k" else 1024**2))
    if tokens > MAX_TOKENS:
        raise InputError(f"{text} tokens is over the limit of {MAX_TOKENS:,}. Give fewer.")
    return tokens


def parse_token_list(text: str) -> tuple[int, ...]:
    """`0,8k,32k`. A comma before exactly three digits groups thousands only if a zero leads them
    (`16,000`), or if the whole is a multiple of 1024 (`65,536`); `128,256` is two counts."""
    counts: list[int] = []
    for word in re.split(r"[\s;]+", text.strip()):
        parts = [part for part in word.split(",") if part]
        while parts:
            taken = next(n for n in (3, 2, 1) if n == 1 or _is_one_number(parts[:n]))
            counts.append(parse_tokens(",".join(parts[:taken])))
            del parts[:taken]
    if not counts:
        raise InputError("The list of token counts is empty. Write it as 0,8k,32k.")
    return tuple(counts)


def _is_one_number(parts: list[str]) -> bool:
    if parts[0].startswith("0") or not re.fullmatch(_GROUPED, ",".join(parts)):
        return False
    return parts[-1].startswith("0") or int("".join(parts)) % 1024 == 0


def token_count(given: object) -> int:
    """What a program passes: a number, or a text as on the command line."""
    return given if isinstance(given, int) else parse_tokens(str(given).removesuffix(".0"))


def token_counts(given: object) -> tuple[int, ...]:
    if isinstance(given, str):
        return parse_token_list(given)
    return tuple(map(token_count, given if isinstance(given, Iterable) else [given]))
