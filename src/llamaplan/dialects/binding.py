"""numactl before a command, which keeps its threads and its memory to some NUMA nodes."""

import re
from collections.abc import Sequence

from llamaplan.domain import Settings

NUMACTL = "numactl"
_NODES = r"\d{1,3}(?:[-,]\d{1,3}){0,15}"
_OPTION = re.compile(rf" (-N|--cpunodebind|-m|--membind)[ =]?({_NODES})(?= |$)")


def binding_words(settings: Settings) -> tuple[str, ...]:
    nodes = settings.bound_nodes
    return (NUMACTL, f"--cpunodebind={nodes}", f"--membind={nodes}") if nodes else ()


def bound_nodes_of(launcher: Sequence[str]) -> str | None:
    """None unless it is numactl, which binds both to the same nodes and does nothing else."""
    text = " ".join(launcher)
    options = _OPTION.findall(text)
    binds_both = {"mem" in flag or flag == "-m" for flag, _ in options} == {True, False}
    is_alone = _OPTION.sub("", text).removesuffix(" --") == NUMACTL
    return options[0][1] if binds_both and is_alone and len({n for _, n in options}) == 1 else None


def node_count(nodes: str) -> int:
    spans = ([int(end) for end in span.split("-")] for span in nodes.split(","))
    return len({node for span in spans for node in range(min(span), max(span) + 1)})
