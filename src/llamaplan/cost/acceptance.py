"""How many drafted tokens a model accepts, and so what one step of speculation yields."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from llamaplan.basics.bisection import last_true
from llamaplan.dialects.drafting import Drafting
from llamaplan.domain import WorkloadKind

# The chance that a drafted token is accepted, once those before it were. docs/levers.md derives
# them from public reports. For n-grams it is the chance that a token goes on copying the context.
_CHANCES: dict[str, dict[WorkloadKind, float]] = {
    "mtp": {"agent": 0.83, "chat": 0.74, "document": 0.80},
    "eagle3": {"agent": 0.75, "chat": 0.63, "document": 0.71},
    "dflash": {"agent": 0.63, "chat": 0.52, "document": 0.60},
    "dspark": {"agent": 0.83, "chat": 0.74, "document": 0.80},
    "draft": {"agent": 0.41, "chat": 0.33, "document": 0.52},
    "ngram": {"agent": 0.92, "chat": 0.80, "document": 0.88},
}
# In four texts of five, the odds lie within this factor of that.
_DOUBTS = {"mtp": 1.8, "draft": 3.0, "ngram": 3.0}
_USUAL_DOUBT, _MEASURED_DOUBT = 2.2, 1.5
NGRAM_MATCH_TOKENS = 24  # that must repeat the context before a lookup drafts
_SURE = 0.9999

Basis = Literal["assumed", "measured", "stated"]


class Acceptance(NamedTuple):
    chance: float
    low: float
    high: float
    basis: Basis


@dataclass(frozen=True)
class DraftedText:
    """What is known of the text that is generated."""

    kind: WorkloadKind = "agent"
    stated: float | None = None
    measured: Mapping[str, float] = field(default_factory=dict)  # by the kind of draft

    def acceptance(self, draft_kind: str) -> Acceptance:
        if self.stated is not None:
            return _around(self.stated, 1.0, "stated")
        if draft_kind in self.measured:
            return _around(self.measured[draft_kind], _MEASURED_DOUBT, "measured")
        return self.assumed(draft_kind)

    def assumed(self, draft_kind: str) -> Acceptance:
        doubt = _DOUBTS.get(draft_kind, _USUAL_DOUBT)
        return _around(_CHANCES[draft_kind][self.kind], doubt, "assumed")


def _around(chance: float, doubt: float, basis: Basis) -> Acceptance:
    chance = min(chance, _SURE)
    low, high = (chance * by / (chance * by + 1 - chance) for by in (1 / doubt, doubt))
    return Acceptance(chance, low, high, basis)


class Drafted(NamedTuple):
    """The means of one step."""

    tokens: float  # that it yields: the accepted drafts, and one of the model's own
    drafts: float  # that it verifies
    passes: float  # through the drafter, which makes one token in each


def drafted(chance: float, most: int, least_confidence: float = 0.0) -> Drafted:
    """A drafter's confidence is taken to be its true chance, and to be distributed as a power."""
    power = chance / (1 - chance)
    goes_on = 1 - least_confidence**power if least_confidence else 1.0
    accepted = chance * (1 - least_confidence ** (power + 1))
    return Drafted(
        _series(accepted, most + 1), goes_on * _series(goes_on, most), _series(goes_on, most)
    )


def _series(ratio: float, terms: int) -> float:
    return terms if ratio == 1 else (1 - ratio**terms) / (1 - ratio)


def copied_share(chance: float) -> float:
    """Of the tokens: those that follow a match, and so come of an n-gram's step."""
    return chance**NGRAM_MATCH_TOKENS


def ngram_step_tokens(chance: float, most: int) -> float:
    """Over all steps, those without a match too."""
    share = copied_share(chance)
    return 1 / (1 - share + share / drafted(chance, most).tokens)


def chance_for(step_tokens: float, drafting: Drafting) -> float:
    """The one at which a step yields that many tokens."""

    def yields_less(thousandths: int) -> bool:
        chance = thousandths / 1000
        if drafting.kind is None:
            return ngram_step_tokens(chance, drafting.ngram_tokens) < step_tokens
        return drafted(chance, drafting.tokens, drafting.least_confidence).tokens < step_tokens

    return last_true(0, 999, yields_less) / 1000
