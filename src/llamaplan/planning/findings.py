"""What a table of plans says: which quant or machine is best, and which change is worth it."""

from collections import Counter
from collections.abc import Iterator, Sequence

from llamaplan.basics.sizes import short_tokens
from llamaplan.domain import ComparisonRow, Goal, ModelInfo, Prediction
from llamaplan.model.quality import OUTDATED_QUANTS, SOUND_BITS, estimated_kld
from llamaplan.planning.goals import goal_score
from llamaplan.planning.merit import TurnSpeed, merit, usable_speed

WASTE_BELOW = 1.08


def findings(rows: Sequence[ComparisonRow], goal: Goal) -> Iterator[str]:
    names = list(dict.fromkeys(row.machine for row in rows))
    if len(names) == 1:
        yield from _on_one_machine(rows, goal)
        return
    for model in dict.fromkeys(row.model for row in rows):
        yield _best_machine([row for row in rows if row.model == model and not row.change], goal)
    for name in names:
        own = [row for row in rows if row.machine == name]
        if any(row.plan for row in own):
            yield from (f"{name}: {text}" for text in _on_one_machine(own, goal))


def _best_machine(rows: Sequence[ComparisonRow], goal: Goal) -> str:
    label = rows[0].model.label
    scores = {row.machine: goal_score(row.plan, goal) for row in rows if row.plan}
    if not scores:
        return f"{label} fits none of these machines."
    best, *others = sorted(scores, key=lambda name: -scores[name])
    if not others:
        return f"{label} fits only {best}."
    measure = "the context" if goal == "context" else "the speed"
    ratios = " and ".join(
        f"{scores[best] / scores[name]:.2f}x {measure} of {name}" for name in others
    )
    return f"For {label}, {best} is best: {ratios}."


def best_quant_row(rows: Sequence[ComparisonRow]) -> ComparisonRow | None:
    """Of one model's, weighed as `recommend` weighs them."""

    def worth(row: ComparisonRow) -> tuple[bool, bool, float]:
        assert row.plan is not None
        bits = row.model.bits_per_weight
        is_good = _is_usable(row.plan) and bits >= SOUND_BITS
        is_current = row.model.label.rpartition(":")[2] not in OUTDATED_QUANTS
        return is_good, is_current, merit(-estimated_kld(bits), TurnSpeed.of(row.plan))

    return max((row for row in rows if row.plan), key=worth, default=None)


def model_name(model: ModelInfo) -> str:
    return model.label.rpartition(":")[0] or model.label


def _is_usable(plan: Prediction) -> bool:
    return TurnSpeed.of(plan).meets(usable_speed(plan.request))


def _best_quants(rows: Sequence[ComparisonRow]) -> Iterator[str]:
    for name, count in Counter(model_name(row.model) for row in rows).items():
        best = best_quant_row([row for row in rows if model_name(row.model) == name])
        if count > 1 and best and best.plan:
            kind = (
                " at a usable speed" if _is_usable(best.plan) else ", though not at a usable speed"
            )
            bits, tg_tps = best.model.bits_per_weight, best.plan.speed[-1].tg.tps
            yield f"The best quant{kind}: {best.model.label}, {bits:.1f} bits at {tg_tps:.1f} t/s."


def _on_one_machine(rows: Sequence[ComparisonRow], goal: Goal) -> Iterator[str]:
    unchanged = [row for row in rows if not row.change]
    plans = [row.plan for row in unchanged if row.plan]
    if len(unchanged) > 1 and plans:
        yield from _best_quants(unchanged) if goal != "context" else ()
        best = max(plans, key=lambda plan: (goal_score(plan, goal), plan.model.size_bytes))
        largest = max(plans, key=lambda plan: plan.model.size_bytes)
        if goal == "context":
            tokens = short_tokens(best.request.context)
            yield f"The longest context is {tokens}, with files up to {best.model.label}."
        else:
            yield f"Fastest: {best.model.label}."
        if largest is not best:
            share = goal_score(largest, goal) / goal_score(best, goal)
            yield f"The largest that fits is {largest.model.label}, at {share:.0%} of that."
    elif not plans:
        yield "Nothing fits this machine as it is."
    for base in unchanged:
        changed = [row for row in rows if row.change and row.model == base.model]
        prefix = f"For {base.model.label}, " if len(unchanged) > 1 else ""
        yield from (prefix + text for text in _changes(base, changed, goal))


def _changes(base: ComparisonRow, changed: list[ComparisonRow], goal: Goal) -> Iterator[str]:
    before = base.plan
    if before is None:
        yield from (f"'{row.change}' makes it fit." for row in changed if row.plan)
        return
    fitting = [(row.change, row.plan) for row in changed if row.plan]
    for rank, (change, plan) in enumerate(
        sorted(fitting, key=lambda pair: -goal_score(pair[1], goal))
    ):
        gain = goal_score(plan, goal) / goal_score(before, goal)
        pp, tg = (goal_score(plan, test) / goal_score(before, test) - 1 for test in ("pp", "tg"))
        verdict = "is a waste" if gain < WASTE_BELOW else "helps" if rank else "helps most"
        verdict = "makes it worse" if gain < 1 / WASTE_BELOW else verdict
        yield f"'{change}' {verdict}: {gain - 1:+z.0%} overall, tg {tg:+z.0%}, pp {pp:+z.0%}."
