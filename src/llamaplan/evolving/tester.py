"""Runs any of the builder's builds on one model with one set of settings."""

from dataclasses import replace
from pathlib import Path

from llamaplan.cost import Layout, express
from llamaplan.domain import EngineError, Probe, Request, Run, Settings
from llamaplan.engine import EngineRunner
from llamaplan.engine.jobs import EngineJob
from llamaplan.engine.perplexity import Passage, mean_kl, save_logits
from llamaplan.engine.sample_text import sample_text
from llamaplan.evolving.builder import Builder, Built
from llamaplan.evolving.products import library_variables
from llamaplan.evolving.results import RejectedError

_UNCHANGED_LIMIT_S = 4 * 3600.0
_TIMED_OUTPUT_TOKENS = 64
_TIMED_MICRO_BATCHES = 2


class BuildTester:
    def __init__(
        self, builder: Builder, layout: Layout, weights: Path, request: Request, scratch: Path
    ) -> None:
        """Records the output of the unchanged engine."""
        self._builder, self._layout, self._request = builder, layout, request
        self._weights, self._scratch = weights, scratch
        self._text = scratch / "text.txt"
        self._text.write_text(sample_text(), "utf-8")
        context = min(max(layout.micro_batch, 512), 4096)
        # One token at a time takes other kernels than a batch does, and either can be wrong.
        self._passages = {
            "batched": Passage(context, max(1024 // context, 1), min(layout.micro_batch, context)),
            "single-token": Passage(256, 1, 1),
        }
        self._unchanged_s: dict[str, float] = {}
        for name in self._passages:
            self._note_unchanged(name, self._save(builder.unchanged, name, self._reference(name)))

    def check_output(self, built: Built, max_kl: float) -> tuple[tuple[str, float], ...]:
        """The divergence in each pass. Raises RejectedError at the first that fails."""
        found: tuple[tuple[str, float], ...] = ()
        logits = self._scratch / "changed.logits"
        for name in self._passages:
            done = self._save(built, name, logits)
            if not done.ok:
                reason = f"{name} pass: {done.message}"
                if done.outcome == "bad_output":
                    raise RejectedError("wrong_output", reason, found)
                raise RejectedError("does_not_run", reason, found)
            kl = mean_kl(self._reference(name), logits)
            if kl is None:
                raise RejectedError("wrong_output", "it reads the text as other tokens", found)
            found += ((name, kl),)
            if kl > max_kl:
                reason = f"{name} KL divergence {kl:.2g}, over the bound of {max_kl:g}"
                raise RejectedError("wrong_output", reason, found)
        return found

    def time_request(self, built: Built) -> float:
        """Seconds for the user's request, from the rates of its first tokens."""
        request, layout = self._request, self._layout
        prompt_tokens = min(request.prompt_tokens, _TIMED_MICRO_BATCHES * layout.micro_batch)
        probes = (
            Probe("pp", prompt_tokens, request.depth),
            Probe("tg", min(request.output_tokens, _TIMED_OUTPUT_TOKENS), request.depth),
        )
        with self._builder.mounted(built):
            own = replace(layout, settings=self._with_libraries(layout.settings))
            runner = EngineRunner({layout.setup.model: self._weights})
            done = runner.measure(own, probes, 1, self._limit_s("timing"))
        if built == self._builder.unchanged:
            self._note_unchanged("timing", done)
        elif not done.ok:
            raise RejectedError("does_not_run", f"llama-bench: {done.message}")
        pp, tg = done.points
        return request.prompt_tokens / pp.tps + request.output_tokens / tg.tps

    def _save(self, built: Built, name: str, target: Path) -> Run:
        layout = self._layout
        with self._builder.mounted(built):
            settings = replace(self._with_libraries(express(layout)), flash_attention=layout.flash)
            job = EngineJob(layout.setup.build, self._weights, settings, self._limit_s(name))
            return save_logits(job, self._text, self._passages[name], target)

    def _with_libraries(self, settings: Settings) -> Settings:
        variables = library_variables(self._builder.site, settings.environment)
        return replace(settings, environment=variables)

    def _reference(self, name: str) -> Path:
        return self._scratch / f"{name}.logits"

    def _note_unchanged(self, job: str, done: Run) -> None:
        if not done.ok:
            raise EngineError(
                f"The unchanged engine fails its {job} run: {done.message}. "
                "Check that it runs this model with these flags."
            )
        self._unchanged_s[job] = done.seconds

    def _limit_s(self, job: str) -> float:
        """A change that takes several times as long has hung, or has lost anyway."""
        return 5 * self._unchanged_s[job] + 60 if job in self._unchanged_s else _UNCHANGED_LIMIT_S
