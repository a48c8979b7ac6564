"""What a finished search may claim."""

from llamaplan.basics.ratios import paired_gains
from llamaplan.basics.sizes import short_tokens
from llamaplan.dialects import flag_groups, server_flags
from llamaplan.dialects.drafting import CHOOSING_FLAGS
from llamaplan.dialects.expert_cache import EXPERT_CACHE_FLAGS
from llamaplan.domain import Gain, Trial, VerdictRow
from llamaplan.tuning.candidates import Candidate
from llamaplan.tuning.confirmation import NO_GAIN, Confirmation
from llamaplan.tuning.scheduler import Scheduler

_GOAL_WORDS = {"pp": "prompt speed", "tg": "generation speed"}
_LEVER_FLAGS = CHOOSING_FLAGS.union(EXPERT_CACHE_FLAGS)  # searched, though among the extra flags
_UNSHOWN_FLAGS = ("-c", "-np", "-fit", "-ngl", "-ot", "-ts", "--rpc", "-cram", "--ctx-checkpoints")


def engine_name(scheduler: Scheduler, candidate: Candidate) -> str:
    """Builds of one commit are told apart by their folders."""
    build = candidate.layout.setup.build
    alike = sum(space.task.setup.build.label == build.label for space in scheduler.pool.spaces)
    return f"{build.label} in {build.folder}" if alike > 1 else build.label


def short_label(scheduler: Scheduler, candidate: Candidate) -> str:
    layout = scheduler.pool.finished(candidate)
    build, placement = layout.setup.build, layout.placement
    own = {group[0] for group in flag_groups(layout.settings.extra)} - _LEVER_FLAGS
    groups = flag_groups(server_flags(layout.settings, build))
    words = [" ".join(g) for g in groups if g[0] not in (*_UNSHOWN_FLAGS, *own)]
    if placement.sites:
        words.append(f"({candidate.spare_vram_mib:.0f} MiB spare)")
    engine = f"{engine_name(scheduler, candidate)}: " if len(scheduler.pool.spaces) > 1 else ""
    return candidate.name or engine + " ".join(words)


def trials_of(scheduler: Scheduler) -> tuple[Trial, ...]:
    """The front is among the runs at the greatest depth, and has each setting once."""
    attempts = scheduler.attempts
    deepest = max((a.probes[-1].depth for a in attempts if a.run.ok), default=0)
    speeds = [
        tuple(point.tps for point in attempt.turn if point.probe.depth == deepest)
        for attempt in attempts
    ]
    trials: list[Trial] = []
    for attempt, own in zip(attempts, speeds, strict=True):
        pp, tg = [point.tps for point in attempt.turn] or (None, None)
        beaten = any(other > own and other[1] >= own[1] for other in speeds if own and other)
        label = short_label(scheduler, attempt.candidate)
        if attempt.run.ok and not own:
            label = f"{short_tokens(attempt.probes[-1].depth)} deep: {label}"
        is_listed = any(trial.on_front and trial.label == label for trial in trials)
        on_front = bool(own) and not beaten and not is_listed
        trials.append(Trial(label, attempt.run.outcome, pp, tg, attempt.run.seconds, on_front))
    return tuple(trials)


def rows_of(confirmation: Confirmation, winner: Candidate) -> tuple[VerdictRow, ...]:
    reference = confirmation.reference
    if reference is None or winner not in confirmation.runs or not confirmation.rounds:
        return ()
    rows = []
    for before, after in zip(
        confirmation.points(reference), confirmation.points(winner), strict=True
    ):
        times = [[1 / tps for tps in point.samples_tps] for point in (before, after)]
        (gain,) = paired_gains(times[0], times[1:], confirmation.risk)
        rows.append(
            VerdictRow(after.probe, before, after, NO_GAIN if winner is reference else gain)
        )
    return tuple(rows)


def judged(confirmation: Confirmation, winner: Candidate) -> tuple[Gain, str]:
    """The gain, and one sentence."""
    reference, goal = confirmation.reference, confirmation.search.scheduler.pool.task.goal
    if reference is None or winner not in confirmation.runs or not confirmation.rounds:
        return NO_GAIN, "The best so far, not confirmed by fresh runs, so no gain is claimed."
    gains = confirmation.gains(reference)
    gain, baseline = gains[winner], reference.name or "the first finalist"
    if reference.genome is not None:
        return NO_GAIN, "No baseline would run, so there is no gain to state; this setting runs."
    if winner is reference:
        rivals = [gain for candidate, gain in gains.items() if candidate is not reference]
        best = max(rivals, key=lambda g: g.ratio, default=None)
        if best is not None and best.is_real:
            return gain, f"No gain: what was faster missed a floor or failed, so keep {baseline}."
        if best is None:
            return gain, f"No gain: no other setting was confirmed, so keep {baseline}."
        return (
            gain,
            f"No gain beyond the noise: keep {baseline}. The best rival: {_interval(best)}.",
        )
    if not gain.is_real:
        return gain, f"No gain, but {baseline} failed in llama-server or missed a floor."
    return gain, f"{_interval(gain)} the {_GOAL_WORDS.get(goal, 'request speed')} of {baseline}."


def engine_notes(confirmation: Confirmation) -> list[str]:
    """With several builds: the best of each, against the best of all."""
    finalists = [c for c in confirmation.runs if c.genome is not None]
    if len({c.engine for c in finalists}) < 2 or not confirmation.rounds:
        return []
    gains = confirmation.gains(finalists[0])
    fastest = max(finalists, key=lambda c: gains[c].ratio)
    notes = []
    for other in (c for c in finalists if c is not fastest):
        gain = confirmation.gains(other)[fastest]
        names = [engine_name(confirmation.search.scheduler, c) for c in (fastest, other)]
        if gain.is_real:
            notes.append(
                f"{names[0]} is the faster build: {_interval(gain)} the speed of {names[1]}."
            )
        else:
            notes.append(f"{names[0]} and {names[1]} cannot be told apart: {_interval(gain)}.")
    return notes


def _interval(gain: Gain) -> str:
    return f"{gain.ratio:.2f}x (95%: {gain.low:.2f}-{gain.high:.2f})"
