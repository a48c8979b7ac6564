"""Sizes and durations, as people type and read them."""

import re

from llamaplan.domain import InputError

MIB = 2**20
GIB = 2**30

_SECONDS = {"s": 1, "m": 60, "h": 3600}


def parse_seconds(text: str) -> float:
    """`90`, `90s`, `5m`, `5 min`, `1h30m` or `1h30`."""
    typed = re.sub(r"(h(?:(?:ou)?rs?)? ?\d+)$", r"\1m", text.strip().lower())
    part = r"(\d{1,9}(?:\.\d+)?) ?(?:(s|m|h)(?:ec(?:ond)?s?|in(?:ute)?s?|(?:ou)?rs?)?|$) ?"
    if re.fullmatch(f"(?:{part}){{1,3}}", typed):
        seconds = sum(float(n) * _SECONDS[unit or "s"] for n, unit in re.findall(part, typed))
        if seconds > 0:
            return float(seconds)
    raise InputError(f"'{text}' is not a length of time. Write it as 90s, 10m or 1h30m.")


def parse_tps(text: str) -> float:
    """`6`, `6.5 t/s` or `6,5 tok/s`."""
    number = re.sub(r"(?i) ?(t(ok(en)?s?)?/s(ec)?|tps)$", "", text.strip())
    try:
        return float(re.sub(r",(?=\d\d?$)", ".", number))
    except ValueError:
        raise InputError(f"'{text[:40]}' is no speed. Give a number, such as 20.") from None


def round_up(value: int, step: int) -> int:
    return -(-value // step) * step


def short_tokens(tokens: int) -> str:
    return f"{tokens // 1024}k" if tokens and tokens % 1024 == 0 else str(tokens)


def short_duration(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.1f} s"
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
