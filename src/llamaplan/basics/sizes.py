"""Token counts and durations as people type them."""

import re

from llamaplan.domain import InputError

MIB = 2**20
GIB = 2**30
MAX_TOKENS = 2**24

_GROUPED = r"\d{1,3}(?:[,_' ]\d{3})+"
_SECONDS = {"s": 1, "m": 60, "h": 3600}


def parse_tokens(text: str | int) -> int:
    """`65536`, `65,536` or `64k`. As for contexts everywhere, k is 1024."""
    typed = str(text).strip().lower()
    if re.fullmatch(_GROUPED, typed):
        typed = re.sub(r"\D", "", typed)
    match = re.fullmatch(r"(\d{1,12})|(\d{1,12}(?:\.\d{1,6})?) ?([km])i?", typed)
    if not match:
        raise InputError(f"'{text}' is not a token count. Write it as 4096, 65,536 or 64k.")
    tokens = int(match[1] or float(match[2]) * (1024 if match[3] == "k" else MIB))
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


def parse_seconds(text: str) -> float:
    """`90`, `90s`, `5m`, `5 min` or `1h30m`."""
    typed = text.strip().lower()
    part = r"(\d{1,9}(?:\.\d+)?) ?(?:(s|m|h)(?:ec(?:ond)?s?|in(?:ute)?s?|(?:ou)?rs?)?|$) ?"
    if re.fullmatch(f"(?:{part}){{1,3}}", typed):
        seconds = sum(float(n) * _SECONDS[unit or "s"] for n, unit in re.findall(part, typed))
        if seconds > 0:
            return float(seconds)
    raise InputError(f"'{text}' is not a length of time. Write it as 90s, 10m or 1h30m.")


def short_tokens(tokens: int) -> str:
    return f"{tokens // 1024}k" if tokens and tokens % 1024 == 0 else str(tokens)


def short_duration(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.1f} s"
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
