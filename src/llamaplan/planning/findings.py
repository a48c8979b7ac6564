"""What a table of plans says: which model is fastest, and which change is worth its money."""

from collections.abc import Iterator, Sequence

from llamaplan.basics.sizes import short_tokens
from llamaplan.domain import ComparisonRow, Goal
from llamaplan.planning.goals import goal_score

WASTE_BELOW = 1.08


def findings(rows: Sequence[ComparisonRow], goal: Goal) -> Iterator[str]:
    unchanged = [row for row in rows if not row.change]
    plans = [row.plan for row in unchanged if row.plan]
    if len(unchanged) > 1 and plans:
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
