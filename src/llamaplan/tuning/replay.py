"""A runner that answers from runs already made: for resuming, and for testing strategies."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from llamaplan.cost import Layout
from llamaplan.domain import Probe, Run
from llamaplan.engine import Runner
from llamaplan.store import build_key, digest

OnRun = Callable[[str, Layout, Run, bool], None]  # the key, and whether it was a server check


def measuring_question(layout: Layout, probes: Sequence[Probe], repetitions: int) -> str:
    """A record's key is this, a hyphen, and how often it has been asked before."""
    return "measure-" + _digest(layout, probes, repetitions)


def _digest(layout: Layout, *asked: object) -> str:
    places = layout.placement.tensor_places.hex()
    build = layout.setup.build
    return digest(build_key(build), build.folder, layout.settings, places, *asked)


class ReplayRunner:
    """The nth time that something is asked, it gets its nth recorded run. What is not recorded
    goes to the live runner and then to `on_run`; without a live runner, the records repeat."""

    def __init__(
        self,
        recorded: Mapping[str, Run],
        live: Runner | None = None,
        on_run: OnRun = lambda key, layout, run, is_check: None,
    ) -> None:
        self.recorded, self.live, self.on_run = recorded, live, on_run
        self.replayed_s = 0.0
        self._asked: Counter[str] = Counter()
        self._scope = ""

    def begin_comparison(self, layouts: Sequence[Layout]) -> None:
        """Interleaved runs are evidence only together, so other rivals start afresh."""
        self._scope = digest(sorted(map(_digest, layouts)))

    def earliest_recorded(self, layouts: Sequence[Layout], probes: Sequence[Probe]) -> int | None:
        """The index of the layout whose search run was recorded first, if any was."""
        if all(self._asked[key.rpartition("-")[0]] for key in self.recorded):
            return None
        keys = {f"{measuring_question(one, probes, 1)}-0": i for i, one in enumerate(layouts)}
        return next((keys[key] for key in self.recorded if key in keys), None)

    def measure(
        self, layout: Layout, probes: Sequence[Probe], repetitions: int, limit_s: float
    ) -> Run:
        question = self._scope + measuring_question(layout, probes, repetitions)
        return self._answer(
            question,
            layout,
            limit_s,
            lambda live: live.measure(layout, probes, repetitions, limit_s),
        )

    def verify(self, layout: Layout, prompt_tokens: int, limit_s: float) -> Run:
        question = "verify-" + _digest(layout, prompt_tokens)
        return self._answer(
            question, layout, limit_s, lambda live: live.verify(layout, prompt_tokens, limit_s)
        )

    def _answer(
        self, question: str, layout: Layout, limit_s: float, ask: Callable[[Runner], Run]
    ) -> Run:
        key = f"{question}-{self._asked[question]}"
        if key not in self.recorded and self.live is None:
            self._asked[question], key = 0, f"{question}-0"
        self._asked[question] += 1
        if key in self.recorded:
            run = self.recorded[key]
            if self.live and run.outcome == "timeout" and limit_s > 2 * run.seconds:
                self.replayed_s += run.seconds  # it was the budget that ended it
                return self._answer(question, layout, limit_s, ask)
            if self.live is None and run.seconds > limit_s:
                run = Run("timeout", (), limit_s, "the recorded run took longer")
            self.replayed_s += run.seconds
            return run
        if self.live is None:
            return Run("bad_output", message="this setting was not recorded")
        run = ask(self.live)
        self.on_run(key, layout, run, question.startswith("verify"))
        return run
