"""Readers for the values that flags take. Each raises ValueError with what it expects."""

import math
import re
from collections.abc import Callable

from llamaplan.domain import ALL_LAYERS, InputError, Override
from llamaplan.domain.tokens import MAX_TOKENS, parse_tokens

MAX_DEVICES = 64
CACHE_TYPES = "f32 f16 bf16 q8_0 q5_1 q5_0 q4_1 q4_0 iq4_nl q6_0 q8_KV f8_e4m3".split()
TRUE_WORDS = ("1", "on", "true", "enabled", "yes")
FALSE_WORDS = ("0", "off", "false", "disabled", "no")
_BACKEND_NAMES = ("CPU", "CUDA", "ROCm", "Vulkan", "SYCL", "MTL", "Metal", "RPC")


def whole(low: int, high: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not re.fullmatch(r"-?[0-9]{1,12}", text) or not low <= int(text) <= high:
            raise ValueError(f"a whole number from {low} to {high}")
        return int(text)

    return read


def one_of(*words: str) -> Callable[[str], str]:
    def read(text: str) -> str:
        for word in words:
            if word.lower() == text.lower():
                return word
        raise ValueError(f"one of {', '.join(words)}")

    return read


cache_type = one_of(*CACHE_TYPES)
split_mode = one_of("none", "layer", "row", "tensor", "attn", "graph")
threads = whole(-1, 4096)


def experts_used(text: str) -> int | None:
    """The first of a count and a threshold."""
    count = whole(-1, 1024)(text.partition(",")[0])
    return count if count > 0 else None


def tokens(text: str) -> int:
    try:
        return parse_tokens(text)
    except InputError:
        raise ValueError(f"a token count up to {MAX_TOKENS}, such as 4096 or 64k") from None


def batch_tokens(text: str) -> int:
    if not (count := tokens(text)):
        raise ValueError("at least 1 token")
    return count


def gpu_layers(text: str) -> int | None:
    if text.lower() in ("auto", "-1"):
        return None
    return ALL_LAYERS if text.lower() in ("all", "-2") else whole(0, 10**9)(text)


def slots(text: str) -> int | None:
    return None if text.lower() in ("auto", "-1") else whole(1, 256)(text)


def load_mode(text: str) -> str:
    mode = one_of("auto", "mmap", "none", "mlock", "mmap+mlock", "dio")(text)
    return "mmap" if mode == "auto" else mode


def shares(text: str) -> tuple[float, ...]:
    try:
        values = tuple(float(part) for part in re.split(r"[,/;]", text) if part.strip())
    except ValueError:
        values = ()
    if not 0 < len(values) <= MAX_DEVICES or not all(0 <= v < 1e12 for v in values):
        raise ValueError("a share for each GPU, such as 3,1")
    return values if math.fsum(values) else ()


def margins(text: str) -> tuple[int, ...]:
    return tuple(whole(0, 10**7)(part) for part in re.split(r"[,/]", text))


def device_name(text: str) -> str:
    """In the engine's own letter case."""
    name = text.strip()
    for backend in _BACKEND_NAMES:
        if name.lower().startswith(backend.lower()):
            return backend + name[len(backend) :]
    return name


def devices(text: str) -> tuple[str, ...] | None:
    if text.lower() in ("none", "auto"):
        return () if text.lower() == "none" else None
    return tuple(device_name(name) for name in re.split(r"[,/]", text))


def addresses(text: str) -> tuple[str, ...]:
    found = tuple(part.strip() for part in text.split(","))
    if len(found) > MAX_DEVICES or not all(re.fullmatch(r"\S+:\d+(\|\d+)?", a) for a in found):
        raise ValueError(f"up to {MAX_DEVICES} host:port pairs, joined by commas")
    return found


def overrides(text: str) -> tuple[Override, ...]:
    rules = []
    for rule in filter(None, re.split(r"[,;]", text)):
        pattern, _, buffer = rule.partition("=")
        if not buffer.strip():
            raise ValueError(
                "rules of the form regex=CPU, with no comma or semicolon inside a regex"
            )
        rules.append(Override(pattern, device_name(buffer)))
    return tuple(rules)
