"""How long a llama-bench run takes, and shorter probes for when that is too long."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from llamaplan.domain import Probe, Request

_MOST_OUTPUT_TOKENS = 64  # generation is steady, so more tokens only cost time
_LEAST_PROMPT_TOKENS, _LEAST_OUTPUT_TOKENS = 64, 8
_READ_BYTES_PER_S = 1.5e9  # an SSD, or a copy from the page cache

Seconds = Callable[[Probe], float]


def load_seconds(size_bytes: int) -> float:
    return 0.5 + size_bytes / _READ_BYTES_PER_S


def run_seconds(seconds: Seconds, probes: Sequence[Probe], repetitions: int = 1) -> float:
    """Without loading. Each user fills each depth once, and each prompt runs once to warm up."""
    users = {p.depth: p.sequences for p in sorted(probes, key=lambda p: p.sequences) if p.depth}
    filling = sum(count * seconds(Probe("pp", depth)) for depth, count in users.items())
    warming = sum(seconds(replace(p, depth=0)) for p in probes if p.test == "pp")
    return filling + warming + repetitions * sum(map(seconds, probes))


def shorter_requests(request: Request) -> Iterator[Request]:
    """The request with its output capped, then ever shorter, down to the shortest that counts."""
    request = replace(request, output_tokens=min(request.output_tokens, _MOST_OUTPUT_TOKENS))
    while True:
        yield request
        deepest, prompt = max(request.depths), request.prompt_tokens
        if deepest > prompt:  # the prompt goes last: its length is what tells micro-batches apart
            cap = deepest // 2 if deepest > _LEAST_PROMPT_TOKENS else 0
            request = replace(request, depths=_capped(request.depths, cap))
        elif prompt >= 2 * _LEAST_PROMPT_TOKENS:
            output = min(request.output_tokens, max(prompt // 8, _LEAST_OUTPUT_TOKENS))
            request = replace(request, prompt_tokens=prompt // 2, output_tokens=output)
        elif deepest or request.output_tokens > _LEAST_OUTPUT_TOKENS:
            output = min(request.output_tokens, _LEAST_OUTPUT_TOKENS)
            request = replace(request, depths=(0,), output_tokens=output)
        else:
            return


def longest_and_shortest(request: Request) -> tuple[Request, Request]:
    versions = list(shorter_requests(request))
    return versions[0], versions[-1]


def _capped(depths: tuple[int, ...], cap: int) -> tuple[int, ...]:
    """Without repeats, and with the last still last."""
    return tuple(dict.fromkeys(min(depth, cap) for depth in reversed(depths)))[::-1]


def all_probes(request: Request) -> list[Probe]:
    return [probe for depth in dict.fromkeys(request.depths) for probe in request.probes_at(depth)]


def affordable(request: Request, seconds: Seconds, most_s: float, repetitions: int = 1) -> Request:
    """The longest version that takes at most `most_s`; failing that, the shortest."""
    for shorter in shorter_requests(request):
        if run_seconds(seconds, all_probes(shorter), repetitions) <= most_s:
            break
    return shorter


def most_seconds(expected_s: float) -> float:
    """After which a run is given up. A first prediction for a machine can be far off."""
    return 20 * expected_s + 120
