"""A search's runs in the store: each is written as it ends, and read back for --resume."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace

from llamaplan.domain import Measurement, Probe, Run
from llamaplan.store import Store, decode, encode
from llamaplan.tuning.attempts import Stage, TuningAttempt
from llamaplan.tuning.candidates import Candidate, CandidatePool, as_word
from llamaplan.workflows.support.measuring import as_recorded, record

_FIRST_RELEASE_PREFIX = "measure-"  # of its search runs' keys, which are digests


@dataclass(frozen=True)
class _Key:
    """What a stored run was of. Choices go by their words, since a later release may offer more."""

    number: int
    stage: Stage
    engine: int
    name: str  # of a baseline
    choices: dict[str, str]
    probes: tuple[Probe, ...]
    version: int = 1


@dataclass
class Journal:
    store: Store
    search_id: str
    pool: CandidatePool
    baselines: Sequence[Candidate]
    stand_in: bool
    _count: int = 0

    def add(self, attempt: TuningAttempt) -> None:
        candidate, space = attempt.candidate, self.pool.spaces[attempt.candidate.engine]
        choices = {} if candidate.genome is None else space.choices(candidate.genome)
        words = {name: as_word(value) for name, value in choices.items()}
        key = _Key(
            self._count, attempt.stage, candidate.engine, candidate.name, words, attempt.probes
        )
        self._count += 1
        self.store.add_search_run(self.search_id, encode(key), attempt.run)
        if attempt.stage in ("search", "confirm"):
            run = attempt.run if attempt.run.ok else replace(attempt.run, points=())
            record(candidate.layout, run, "tune", stand_in=self.stand_in)

    def read(self) -> list[TuningAttempt]:
        """A run of a setting that is no longer on offer is left out."""
        runs = self.store.search_runs(self.search_id)
        self._count = len(runs)
        older = [run for key, run in runs.items() if key.startswith(_FIRST_RELEASE_PREFIX)]
        attempts = list(self._of_first_release(older)) if older else []
        for text, run in runs.items():
            try:
                key = decode(_Key, text)
            except (ValueError, TypeError):
                continue
            self._count = max(self._count, key.number + 1)
            if candidate := self._named(key):
                attempts.append(TuningAttempt(candidate, key.stage, key.probes, run))
        return attempts

    def _named(self, key: _Key) -> Candidate | None:
        if key.name or key.engine >= len(self.pool.spaces):
            return next((c for c in self.baselines if c.name == key.name), None)
        genome = []
        for knob in self.pool.spaces[key.engine].knobs:
            words = [as_word(value) for value in knob.values]
            if (word := key.choices.get(knob.name, words[knob.usual])) not in words:
                return None
            genome.append(words.index(word))
        return self.pool.candidate(key.engine, tuple(genome))

    def _of_first_release(self, runs: list[Run]) -> Iterator[TuningAttempt]:
        """It kept their settings only in the history of measurements."""
        size_bytes = self.pool.task.setup.model.size_bytes
        history = (m for m, _ in self.store.measurements() if m.model.size_bytes == size_bytes)
        measurements = {measurement.run: measurement for measurement in history}
        baselines = list(self.baselines)  # each ran first, and once
        for run in runs:
            if run in measurements and (candidate := self._alike(measurements[run], baselines)):
                baselines = [baseline for baseline in baselines if baseline is not candidate]
                yield TuningAttempt(candidate, "search", tuple(p.probe for p in run.points), run)

    def _alike(self, measurement: Measurement, baselines: list[Candidate]) -> Candidate | None:
        """The candidate with those settings, found by turning one knob at a time."""

        def differences(candidate: Candidate) -> int:
            own = as_recorded(candidate.layout)
            return sum(
                getattr(own, f.name) != getattr(measurement.settings, f.name) for f in fields(own)
            )

        for plan in self.pool.plans:
            if plan.layout.setup.build.label == measurement.build.label:
                found = min([*baselines, plan], key=differences)
                found = found if not differences(found) else plan
                while differences(found):
                    nearer = min(self.pool.neighbours(found), key=differences, default=found)
                    if differences(nearer) >= differences(found):
                        break
                    found = nearer
                return None if differences(found) else found
        return None
