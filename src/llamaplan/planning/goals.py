"""What each goal minimises. Plans, searches, verdicts and comparisons all go by this."""

from typing import TypeVar

from llamaplan.domain import Goal, Prediction, Test

Seconds = TypeVar("Seconds")  # a number, or an array of them
# The one speed that a goal names. The others go by the whole request's time.
_NAMED_TEST: dict[Goal, Test] = {"pp": "pp", "tg": "tg"}
_TIE_BREAK = 0.02  # the weight of the speed that the goal does not name


def goal_seconds(goal: Goal, prompt_s: Seconds, output_s: Seconds) -> Seconds:
    if goal in _NAMED_TEST:
        return prompt_s if _NAMED_TEST[goal] == "pp" else output_s
    return prompt_s + output_s  # type: ignore[operator, no-any-return]


def goal_cost(goal: Goal, prompt_s: float, output_s: float) -> float:
    """For choosing: of two settings that tie on the goal, the one that is better otherwise."""
    cost = goal_seconds(goal, prompt_s, output_s)
    if goal in _NAMED_TEST:
        cost = cost * goal_seconds(goal, output_s, prompt_s) ** _TIE_BREAK
    return cost


def speed_score(plan: Prediction, goal: Goal) -> float:
    """Higher is better."""
    if goal in _NAMED_TEST:
        return float(getattr(plan.speed[-1], _NAMED_TEST[goal]).tps)
    return 1 / (plan.turn_s + plan.request.users * plan.opening_s / plan.request.turns)


def goal_score(plan: Prediction, goal: Goal) -> float:
    """Between plans that each chose their own context. Higher is better."""
    return plan.request.context if goal == "context" else speed_score(plan, goal)
