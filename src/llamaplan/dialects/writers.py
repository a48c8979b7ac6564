"""The usual ways to write one setting as flags."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from llamaplan.domain import Build, Override, Settings

if TYPE_CHECKING:
    from llamaplan.dialects.traits import Traits


@dataclass(frozen=True, slots=True)
class Asked:
    """One setting, and all that its flags may depend on."""

    value: Any
    is_default: bool
    settings: Settings
    build: Build
    traits: "Traits"


Writer = Callable[[Asked], list[str]]


def nothing(asked: Asked) -> list[str]:
    return []


def always(flag: str, text: Callable[[Any], str] = str) -> Writer:
    return lambda asked: [flag, text(asked.value)]


def changed(flag: str, text: Callable[[Any], str] = str) -> Writer:
    """Left out at its default."""
    return lambda asked: [] if asked.is_default else [flag, text(asked.value)]


def switch(*, on: str = "", off: str = "") -> Writer:
    """The words for True and for False. Left out at its default."""
    return lambda asked: [] if asked.is_default else (on if asked.value else off).split()


def since(change: str, write: Writer) -> Writer:
    """Left out for builds from before a change in history.toml."""
    return lambda asked: write(asked) if asked.traits.has(change) else []


def digit(state: bool | None) -> str:
    """For llama-bench, which can read any word as 0."""
    return "1" if state else "0"


def on_off(state: bool) -> str:
    return "on" if state else "off"


def joined(separator: str) -> Callable[[Sequence[object]], str]:
    return lambda items: separator.join(str(item) for item in items) or "none"


def shares(separator: str) -> Callable[[Sequence[float]], str]:
    return lambda split: separator.join(repr(float(n)).removesuffix(".0") for n in split)


def rules(separator: str) -> Callable[[Sequence[Override]], str]:
    return lambda overrides: separator.join(f"{rule.pattern}={rule.buffer}" for rule in overrides)


def with_batches(flag: str) -> Writer:
    """-b and -ub are written together, since the one caps the other."""

    def write(asked: Asked) -> list[str]:
        own, usual = asked.settings, Settings()
        are_usual = (own.batch, own.ubatch) == (usual.batch, usual.ubatch)
        return [] if are_usual else [flag, str(asked.value)]

    return write


def rules_with_cpu_moe(asked: Asked) -> list[str]:
    """--n-cpu-moe keeps its place among the -ot rules, since the first match wins."""
    settings = asked.settings
    overrides, position = settings.overrides, settings.cpu_moe_position
    before, after = (
        (overrides, ()) if position is None else (overrides[:position], overrides[position:])
    )
    words = ["-ot", rules(",")(before)] if before else []
    if settings.cpu_moe_layers:
        words += ["--n-cpu-moe", str(settings.cpu_moe_layers)]
    return [*words, "-ot", rules(",")(after)] if after else words


def mmap_flags(asked: Asked) -> list[str]:
    """A load mode for a server that has no -lm."""
    return {
        "mmap": [],
        "none": ["--no-mmap"],
        "mlock": ["--no-mmap", "--mlock"],
        "mmap+mlock": ["--mlock"],
        "dio": ["-dio"],
    }[asked.value]


def bench_mmap_flag(asked: Asked) -> list[str]:
    return ["-mmp", digit(asked.value.startswith("mmap"))]


def mtp_flag(kind: str) -> Writer:
    """A --spec-type that lists other kinds too is kept among the extra flags."""

    def write(asked: Asked) -> list[str]:
        is_written = "--spec-type" in asked.settings.extra
        return ["--spec-type", kind] if asked.value and not is_written else []

    return write
