"""What counts as a usable speed, and how speed is weighed against quality."""

from math import inf, log2
from typing import NamedTuple

from llamaplan.domain import Prediction, Request

USABLE_TG_TPS = 10.0  # a little faster than people read
KLD_PER_DOUBLING = 0.04  # that a turn in half the time is worth: the step from 5.5 bits to 4.4
_PP_PER_TG = 4


class TurnSpeed(NamedTuple):
    turn_s: float
    tg_tps: float

    @staticmethod
    def of(plan: Prediction) -> "TurnSpeed":
        return TurnSpeed(plan.turn_s, plan.speed[-1].tg.tps)

    def times(self, factor: float) -> "TurnSpeed":
        return TurnSpeed(self.turn_s / factor, self.tg_tps * factor)

    def meets(self, floor: "TurnSpeed") -> bool:
        return self.tg_tps >= floor.tg_tps and self.turn_s <= floor.turn_s


ANY_SPEED = TurnSpeed(inf, 0.0)


def usable_speed(request: Request, min_tg_tps: float = USABLE_TG_TPS) -> TurnSpeed:
    """Fast generation is of no use behind prompts that take minutes, so the turn has a limit."""
    if not min_tg_tps:
        return ANY_SPEED
    pp_tps = _PP_PER_TG * min(min_tg_tps, USABLE_TG_TPS)
    reading_s = request.users * request.prompt_tokens / pp_tps
    return TurnSpeed(reading_s + request.output_tokens / min_tg_tps, min_tg_tps)


def merit(quality_kld: float, speed: TurnSpeed) -> float:
    """It grows with both, so whatever has the most of it is not beaten on both. The quality is
    in units of KLD, and higher is better."""
    return quality_kld - KLD_PER_DOUBLING * log2(speed.turn_s)
