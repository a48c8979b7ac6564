"""The best settings by prediction alone; comparisons. Pure."""

from llamaplan.planning.advice import build_warnings, warnings_for
from llamaplan.planning.levers.weighing import plan_with_levers
from llamaplan.planning.planner import Plan, best_plan, largest_context
from llamaplan.planning.reasons import reasons_for
from llamaplan.planning.space import Genome, Space
from llamaplan.planning.task import PlanTask
