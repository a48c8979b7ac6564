"""What a benchmark is asked to measure, spelled out as settings and probes."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

from llamaplan.basics.arguments import one_or_many
from llamaplan.basics.text import printable
from llamaplan.cost import Setup
from llamaplan.dialects.render import bench_extras
from llamaplan.domain import CodedWarning, InputError, Probe, Settings, Warn, Workload
from llamaplan.domain.tokens import MAX_TOKENS, token_count, token_counts
from llamaplan.domain.workload import MAX_USERS
from llamaplan.engine.server_bench import is_timed_in_server
from llamaplan.workflows.support.given_flags import FlagsLike, read_flags, words_of

MAX_SERIES = 500


@dataclass(frozen=True)
class Experiment:
    """Every length is run at every depth. A length of 0 leaves that test out."""

    prompts: tuple[int, ...] | None = None  # by default one full micro-batch
    outputs: tuple[int, ...] = (128,)
    depths: tuple[int, ...] = (0,)
    grid: Mapping[str, Sequence[str]] = field(default_factory=dict)  # {"-ub": ["512", "2048"]}
    repetitions: int = 3
    context: int | None = None  # what --fit leaves room for, for each user
    users: tuple[int, ...] = (1,)  # that generate at once; prompts come one at a time
    acceptance: float | None = None  # of drafts on a stand-in; real weights show their own

    def __post_init__(self) -> None:
        for name in ("prompts", "outputs", "depths", "context"):
            if (given := getattr(self, name)) is not None:
                read = token_count if name == "context" else token_counts
                object.__setattr__(self, name, read(given))
        object.__setattr__(self, "users", parse_users(self.users))
        Workload(acceptance=self.acceptance)  # which refuses what is no chance


def parse_users(given: object) -> tuple[int, ...]:
    """Numbers, or a text as on the command line: "1,2,4"."""
    parts = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    text = ",".join(map(str, parts))
    words = text.replace(",", " ").split()
    if not words or not all(
        re.fullmatch("[0-9]{1,3}", w) and 1 <= int(w) <= MAX_USERS for w in words
    ):
        raise InputError(
            f"'{printable(text[:40])}' is not a list of users. "
            f"Give whole numbers from 1 to {MAX_USERS}, as in 1,2,4."
        )
    return tuple(dict.fromkeys(map(int, words)))


def grid_points(
    setup: Setup, flags: FlagsLike, wanted: Experiment, model_count: int
) -> tuple[list[tuple[str, Settings]], list[CodedWarning]]:
    words = words_of(flags)
    variants: list[tuple[str, Settings]] = []
    warnings: list[CodedWarning] = []
    for values in product(*map(one_or_many, wanted.grid.values())):
        if len(variants) * model_count >= MAX_SERIES:
            raise InputError(f"The grid has over {MAX_SERIES} points. List fewer values.")
        own = [str(word) for pair in zip(wanted.grid, values, strict=True) for word in pair]
        given = read_flags([*words, *own], setup.build)
        settings = given.flags.settings
        if "batch" not in given.flags.given:  # or the engine would cut -ub to its default -b
            settings = replace(settings, batch=max(settings.batch, settings.ubatch))
        left_out = [f for f in bench_extras(settings, setup.build)[1] if not is_timed_in_server(f)]
        if idle := [flag for flag in left_out if flag in wanted.grid]:
            raise InputError(
                f"llama-bench has no {idle[0]}, so a grid over it would measure nothing. "
                "Choose another flag."
            )
        warnings += given.warnings
        if left_out:
            warnings.append(Warn.BENCH_LACKS_FLAGS(flags=" or ".join(left_out)))
        can_set_repack = "--repack" in setup.build.bench_options
        if settings.repack is False and setup.traits.repacks_by_default and not can_set_repack:
            raise InputError(
                "This llama-bench cannot turn repacking off. "
                "Drop --no-repack, or use a newer build."
            )
        variants.append((" ".join(own), settings))
    return variants, warnings


def probes_of(wanted: Experiment, micro_batch: int) -> list[Probe]:
    prompts = (micro_batch,) if wanted.prompts is None else wanted.prompts
    lengths = [
        *(Probe("pp", n) for n in prompts if n),
        *(Probe("tg", n, sequences=users) for n in wanted.outputs if n for users in wanted.users),
    ]
    if max(wanted.users) > 1 and not any(wanted.outputs):
        raise InputError("--users measures generation. Give --output a length above 0.")
    if not lengths or not wanted.depths:
        raise InputError("There is nothing to measure. Give --prompt or --output a length above 0.")
    return list(dict.fromkeys(replace(p, depth=depth) for depth in wanted.depths for p in lengths))


def with_room(settings: Settings, probes: list[Probe], user_context: int | None) -> Settings:
    """A slot for each user, and the context of them all, unless the flags say otherwise."""
    users = max(probe.sequences for probe in probes)
    if settings.slots and settings.slots < users:
        raise InputError(f"-np {settings.slots} is too few slots for {users} users. Drop -np.")
    slots = settings.slots or users
    cells = max(user_context or 0, *(probe.depth + probe.tokens for probe in probes))
    context = cells * slots if users > 1 else cells
    if users > 1 and context > MAX_TOKENS:
        raise InputError(
            f"{slots} slots of {cells:,} tokens are over the limit of {MAX_TOKENS:,} tokens. "
            "Give fewer users, or a smaller context or depth."
        )
    return replace(settings, context=settings.context or context, slots=slots)


def clamp_warnings(variants: list[tuple[str, Settings]], probes: list[Probe]) -> list[CodedWarning]:
    longest = max((probe.tokens for probe in probes if probe.test == "pp"), default=None)
    return [
        Warn.MICRO_BATCH_CLAMPED(ubatch=s.ubatch, measured=min(s.batch, longest))
        for _, s in variants
        if longest and s.ubatch > min(s.batch, longest) and s.ubatch != Settings().ubatch
    ]
