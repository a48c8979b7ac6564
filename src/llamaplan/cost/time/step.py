"""One pass through the model: a generated token, drafts to verify, several users or a prompt."""

from typing import NamedTuple

from llamaplan.cost.constants import Rates
from llamaplan.cost.time.work import Matrices

# Of a token's experts: those that are the token before's, beyond what their popularity explains.
# Two neighbours were measured to touch 1.74 times one's (ml-explore/mlx-lm#1485).
_REPEATED = 0.15


class Step(NamedTuple):
    tokens: int  # of all its sequences
    sequences: int
    outputs: int  # the tokens that get logits
    depth: float  # of each sequence

    @staticmethod
    def generating(depth: float, users: int = 1, drafts: int = 0) -> "Step":
        tokens = users * (1 + drafts)
        return Step(tokens, users, tokens, depth)

    @staticmethod
    def reading(tokens: int, depth: float) -> "Step":
        """A micro-batch of a prompt."""
        return Step(tokens, 1, 1, depth)


class Load(NamedTuple):
    """What a step asks of one group of matrices."""

    step_tokens: int  # that reach them: the engine chooses its kernels by this
    touched: float  # the share of them that is read
    tokens: float  # through each that is


class Loads:
    def __init__(self, step: Step, expert_share: float, rates: Rates) -> None:
        def routed(tokens: int) -> Load:
            touched = touched_experts(expert_share, tokens, step.sequences, rates)
            return Load(tokens, touched, tokens * expert_share / touched)

        self.of_dense = Load(step.tokens, 1.0, step.tokens)
        self.of_experts = routed(step.tokens)
        self._of_last_dense = Load(step.outputs, 1.0, step.outputs)
        self._of_last_experts = routed(step.outputs or 1)
        self._has_outputs = step.outputs > 0

    def reached(self, all_matrices: list[Matrices]) -> list[Matrices]:
        return [m for m in all_matrices if self._has_outputs or not m.is_for_outputs]

    def of(self, matrices: Matrices) -> Load:
        if matrices.is_for_outputs:
            return self._of_last_experts if matrices.is_expert else self._of_last_dense
        return self.of_experts if matrices.is_expert else self.of_dense


def touched_experts(share: float, tokens: int, sequences: int, rates: Rates) -> float:
    """The share of a block's experts that the tokens route to, where one token takes `share`.

    Neighbours in a text route alike, since popular experts take most tokens. Separate texts route
    nearly independently.
    """
    evenness, neighbours = rates["expert_evenness"], (tokens / sequences - 1) * (1 - _REPEATED)
    missed_by_one: float = (1 - share) * (1 + neighbours * share / evenness) ** -evenness
    missed_by_all: float = missed_by_one ** (sequences ** rates["routing_independence"])
    return 1 - missed_by_all
