"""All the causes in order, the better plan, and the verdict."""

from dataclasses import replace
from math import prod
from typing import NamedTuple

from llamaplan.cost import Layout, memory_of
from llamaplan.diagnosing import flag_causes, machine_causes
from llamaplan.diagnosing.case import WORTH_SAYING, SlowCase, worth_saying
from llamaplan.dialects import flag_groups, server_flags
from llamaplan.dialects.draft_spelling import without_drafts
from llamaplan.domain import DoesNotFitError, Finding, SpeedCheck
from llamaplan.planning import Plan, plan_with_levers

# Of suspects that could each account for a miss, the earlier is the likelier.
_CAUSES = (
    machine_causes.build,
    machine_causes.paging,
    machine_causes.spill,
    flag_causes.attention,
    flag_causes.split_experts,
    flag_causes.threads,
    flag_causes.drafts,
    flag_causes.sockets,
    flag_causes.placement,
    flag_causes.micro_batch,
    flag_causes.cache_size,
    flag_causes.rereading,
    machine_causes.narrow_link,
    machine_causes.slow_ram,
)
_NO_COMMAND_MENDS = ("slow_ram", "narrow_link", "paging")
_OPTIONAL_LEVERS = ("speculation", "expert cache", "tensor split")
_UNTELLING_FLAGS = ("-c", "-np", "-ngl", "-ot", "-ts", "-fit", "-b", "-ub", "-t", "-fa", "-cram")
_FAR_AHEAD = 2.0
_TEST_WORDS = {"pp": "Prompts are read", "tg": "It generates"}


class Examination(NamedTuple):
    findings: tuple[Finding, ...]
    best: Plan | None
    gain: float
    speeds: tuple[SpeedCheck, ...]
    verdict: str


def examine(case: SlowCase) -> Examination:
    best = _best_plan(case, drops_drafts=bool(flag_causes.drafts(case)))
    case = replace(case, best=best.layout if best else None)
    findings = [finding for cause in _CAUSES for finding in cause(case)]
    codes = {finding.code for finding in findings}
    gain = case.gain(best.layout, case.as_run) if best else 1.0
    gain *= case.spill_factor if codes & {"spill", "does_not_fit"} else 1
    findings += _levers(best) if best else []
    mendable = [f for f in findings if f.code not in _NO_COMMAND_MENDS]
    findings += _other_settings(case, gain / prod(finding.gain for finding in mendable))
    if case.misses and not any(finding.is_suspected for finding in findings):
        findings += machine_causes.unseen_gpu(case) or [_unexplained(case)]
    findings.sort(key=lambda finding: -finding.gain)
    may_gain_more = any(finding.is_suspected for finding in mendable)
    speeds = _speeds(case, best.layout if best else None)
    verdict = _verdict(case, best, gain, may_gain_more=may_gain_more)
    return Examination(tuple(findings), best, gain, speeds, verdict)


def _best_plan(case: SlowCase, *, drops_drafts: bool) -> Plan | None:
    task = case.task
    if drops_drafts:
        setup = replace(task.setup, draft=None, side_draft=None)
        task = replace(task, setup=setup, held=without_drafts(task.held), speculates=False)
    try:
        return plan_with_levers(task)
    except DoesNotFitError:
        return None


def _levers(best: Plan) -> list[Finding]:
    held = best.space.task.own or best.space.task.held
    return worth_saying(
        *(
            Finding(
                lever.name.replace(" ", "_"),
                f"{lever.name.capitalize()} is not used, and {lever.why}.",
                f"Add {lever.flags}.",
                lever.off.turn_s / lever.on.turn_s,
            )
            for lever in best.levers
            if lever.name in _OPTIONAL_LEVERS and lever.is_on and lever.on and lever.off
            if not (lever.name == "speculation" and (held.mtp or held.draft_model))
        )
    )


def _other_settings(case: SlowCase, gain: float) -> list[Finding]:
    """What the better command gains beyond the causes that have a name."""
    if case.best is None:
        return []
    own, best = (
        [" ".join(group) for group in flag_groups(server_flags(one.settings, one.setup.build))]
        for one in (case.layout, case.best)
    )
    new = [flag for flag in best if flag not in own and flag.split()[0] not in _UNTELLING_FLAGS]
    names = {flag.split()[0] for flag in best}.union(_UNTELLING_FLAGS)
    changes = [*new, *(f"no {flag}" for flag in own if flag.split()[0] not in names)]
    message = f"Other changes add up: {', '.join(changes) or 'the placement and the micro-batch'}."
    return worth_saying(Finding("other_settings", message, "Take the better command.", gain))


def _unexplained(case: SlowCase) -> Finding:
    misses = (
        f"{_TEST_WORDS[test]} {miss:.1f}x slower than predicted."
        for test, miss in case.misses.items()
    )
    fix = (
        "Stop the server, and run `llamaplan calibrate`: it times the RAM, the CPU, each GPU and "
        "its link apart. If all is as predicted, `llamaplan bench` with these flags and a second "
        "`--engine` shows whether it is the build."
    )
    fix += " Watch the GPU's clock and power under load too." if case.layout.placement.sites else ""
    message = f"{' '.join(misses)} Nothing in the flags, the log or the machine explains that."
    return Finding("unexplained", message, fix, case.missing, is_suspected=True)


def _speeds(case: SlowCase, best: Layout | None) -> tuple[SpeedCheck, ...]:
    seen = {point.probe.test: point for point in case.seen}
    usual = case.task.request.probes_at(case.task.request.depth)
    probes = [seen[probe.test].probe if probe.test in seen else probe for probe in reversed(usual)]
    return tuple(
        SpeedCheck(
            probe,
            case.rate(case.as_run, probe),
            seen[probe.test].tps if probe.test in seen else None,
            case.rate(best, probe) if best else None,
        )
        for probe in probes
    )


def _verdict(case: SlowCase, best: Plan | None, gain: float, *, may_gain_more: bool) -> str:
    fits = memory_of(case.as_run).fits or case.is_running
    leads = ((point.tps, case.rate(case.as_run, point.probe)) for point in case.seen)
    if case.misses:
        opening = f"A turn takes {case.missing:.1f}x as long as it should with this setup. "
    elif any(tps > max(rate.high, rate.tps * _FAR_AHEAD) for tps, rate in leads):
        return (
            "It is far faster than predicted, so the gains below are likely too high. Check the "
            "machine and the model."
        )
    elif not fits:
        opening = "This setup does not fit its memory. "
    else:
        opening = "Its speed is not far below what this setup should give. " if case.seen else ""
    if best is None:
        return f"{opening}No command fits this model and context."
    if not fits and memory_of(best.layout).host.paged_mib:
        return f"{opening}No command does: the better one only reads from the disk less slowly."
    if not fits:
        return f"{opening}The better command does."
    if may_gain_more:
        return f"{opening}A better command may be up to {gain * case.missing:.1f}x as fast."
    if gain < WORTH_SAYING:
        return f"{opening}No command is predicted to be much faster."
    return f"{opening}A better command is predicted to be {gain:.2f}x as fast."
