"""The search on simulated machines, where the truth is known."""

import json
import random
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from layouts import machine_with, model_named
from marks import slow
from simulated import SimulatedMachine, SimulatedRunner

from llamaplan.basics.ratios import paired_gains
from llamaplan.calibration.local import Predictor
from llamaplan.cost import Setup, Timing, resolve, shipped
from llamaplan.dialects import parse_flags
from llamaplan.domain import Build, Run, Settings, Workload
from llamaplan.engine.server import free_port, serving
from llamaplan.tuning.candidates import Candidate, CandidatePool
from llamaplan.tuning.confirmation import Confirmation
from llamaplan.tuning.objective import Objective
from llamaplan.tuning.proposer import ChatProposer
from llamaplan.tuning.replay import ReplayRunner
from llamaplan.tuning.scheduler import Scheduler
from llamaplan.tuning.search import Search
from llamaplan.tuning.strategy import GuidedEvolution
from llamaplan.tuning.verdict import judged, trials_of
from llamaplan.workflows.support.plan_tasks import task_for
from llamaplan.workflows.support.setups import setup_for_predicting

HONEST = SimulatedMachine(shipped().rates)


def pool_for(goal="request", flags=""):
    """A new one for each search: a pool remembers which genome first came to each setting."""
    setup = Setup(model_named("qwen3-30b-a3b:Q4_K_M"), machine_with("RTX 3060"), Build())
    return CandidatePool(
        [task_for(setup, Predictor(), parse_flags(flags.split()), Workload(), goal)]
    )


def searched(runner, *, goal="request", flags="", floors=None, budget_s=1e9, seed=0, **options):
    pool = pool_for(goal, flags)
    scheduler = Scheduler(pool, runner, budget_s, clock=lambda: runner.elapsed_s)
    strategy = GuidedEvolution(
        pool, Objective(pool.task, floors or {}), scheduler.failure_model, seed
    )
    default = Candidate(0, resolve(pool.task.setup, Settings(context=32768)), name="the default")
    search = Search(scheduler, strategy, [default], **options)
    search.run()
    return search


def finished(search):
    confirmation = Confirmation(search)
    confirmation.measure()
    winner, _ = confirmation.first_that_serves()
    return confirmation, winner


def simulated(truth=HONEST, seed=0, **options):
    return SimulatedRunner(truth, random.Random(seed), **options)


def test_it_finds_cliffs_that_the_cost_model_lacks():
    truth = replace(HONEST, thread_cliff=(8, 2.0), cache_cliff=("f16", 1.5))
    confirmation, winner = finished(searched(simulated(truth)))
    assert winner.layout.threads <= 8
    assert winner.layout.settings.cache_type_k == "q8_0"
    assert judged(confirmation, winner)[0].low > 1.5


def test_before_it_stops_it_tries_the_values_where_cliffs_hide(monkeypatch):
    def no_promise(strategy, candidates, best):
        return np.zeros(len(candidates))

    monkeypatch.setattr(GuidedEvolution, "promise", no_promise)
    _, winner = finished(searched(simulated(replace(HONEST, thread_cliff=(8, 2.0)))))
    assert winner.layout.threads <= 8


@slow
@pytest.mark.parametrize("reports_peaks", [True, False])
def test_it_learns_the_true_memory_edge(reports_peaks):
    search = searched(simulated(replace(HONEST, hidden_vram_mib=900), reports_peaks=reports_peaks))
    assert finished(search)[1].spare_vram_mib >= 900
    failures = sum(attempt.run.outcome == "out_of_memory" for attempt in search.scheduler.attempts)
    assert failures <= (0 if reports_peaks else 2)


@slow
def test_a_floor_on_tg_holds_while_pp_is_raised():
    def tg_against_default(**options):
        confirmation, winner = finished(searched(simulated(noise=0.005), goal="pp", **options))
        probe = pool_for().task.probes[1]
        default_s, winner_s = (
            Timing(c.layout, HONEST.rates).seconds(probe) for c in (confirmation.reference, winner)
        )
        return default_s / winner_s

    assert tg_against_default() < 0.95
    assert tg_against_default(floors={"tg": "now"}) >= 0.97


def test_runs_and_budget_hold_and_held_flags_stay():
    assert len(searched(simulated(), most_runs=5).scheduler.attempts) == 5
    runner = simulated()
    search = searched(runner, budget_s=600, flags="-t 6 --jinja")
    assert finished(search)[0].rounds >= 2
    assert runner.elapsed_s <= 600
    bred = [a.candidate.layout.settings for a in search.scheduler.attempts if a.candidate.genome]
    assert {(s.threads, s.extra) for s in bred} == {(6, ("--jinja",))}


@slow
def test_a_seed_repeats_the_search():
    first, again, other = (
        trials_of(searched(simulated(), seed=s, most_runs=8).scheduler) for s in (1, 1, 2)
    )
    assert first == again != other
    front = [trial for trial in first if trial.on_front]
    assert max(t.pp_tps for t in front) == max(t.pp_tps or 0 for t in first)


def test_a_setting_that_ran_again_is_on_the_front_once():
    scheduler = searched(simulated(), most_runs=8).scheduler
    front = [trial.label for trial in trials_of(scheduler) if trial.on_front]
    scheduler.attempts.extend(list(scheduler.attempts))
    assert [trial.label for trial in trials_of(scheduler) if trial.on_front] == front != []


def test_a_winner_that_fails_in_the_server_gives_way():
    runner = simulated()
    confirmation = Confirmation(searched(runner, most_runs=8))
    confirmation.measure()
    answers, verify = [Run("crashed", message="boom")], runner.verify
    runner.verify = lambda *arguments: answers.pop() if answers else verify(*arguments)
    assert confirmation.first_that_serves()[0] is confirmation.preference()[1]


@slow
def test_drift_is_seen_by_a_control_run():
    truth = replace(HONEST, thread_cliff=(8, 2.0))
    assert searched(simulated(truth, noise=0.001, drift=0)).drift is None
    assert searched(simulated(truth, noise=0.001, drift=0.6)).drift is not None


def test_r16_equal_settings_seldom_show_a_gain_and_a_real_one_shows():
    rng = random.Random(0)

    def claims(true_gain):
        rounds = [rng.lognormvariate(0, 0.1) for _ in range(4)]  # whole rounds are slow or fast
        times = [
            [r * rng.lognormvariate(0, 0.03) / gain for r in rounds] for gain in (1, true_gain, 1)
        ]
        return any(gain.is_real for gain in paired_gains(times[0], times[1:]))

    assert sum(claims(1.0) for _ in range(1000)) <= 40
    assert sum(claims(1.15) for _ in range(100)) >= 95


@pytest.fixture
def endpoint():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            content = web.answer(asked["response_format"]["json_schema"]["schema"]["properties"])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": {"content": content}}]}).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as web:
        threading.Thread(target=web.serve_forever, daemon=True).start()
        yield web
        web.shutdown()


def test_a_proposal_passes_the_gate_like_any_child(endpoint):
    endpoint.answer = lambda knobs: json.dumps({n: k["enum"][0] for n, k in knobs.items()})
    proposer = ChatProposer(f"http://127.0.0.1:{endpoint.server_port}")
    search = searched(simulated(), proposer=proposer, most_runs=10)
    proposed = [
        a for a in search.scheduler.attempts if a.candidate.genome and not any(a.candidate.genome)
    ]
    assert (proposer.proposals, len(proposed), proposer.warnings) == (2, 1, [])


@pytest.mark.parametrize("babble", ["rm -rf ~", '{"threads": "$(reboot)"}', "[]", None])
def test_a_dead_or_babbling_proposer_costs_a_warning(endpoint, babble):
    endpoint.answer = lambda knobs: babble
    proposer = ChatProposer(
        f"http://127.0.0.1:{endpoint.server_port if babble else free_port()}/v1"
    )
    assert len(searched(simulated(), proposer=proposer, most_runs=6).scheduler.attempts) == 6
    assert "went on without it" in proposer.warnings[0]


def test_a_real_llama_server_proposes_within_the_schema(engine_folder, tiny_gguf):
    build = setup_for_predicting(tiny_gguf, None, engine_folder).build
    search = searched(simulated(), most_runs=3)
    with serving(build, tiny_gguf, Settings(context=8192, threads=1), 60) as (_, port):
        proposer = ChatProposer(f"http://127.0.0.1:{port}")
        proposer(search)
    assert (proposer.proposals, proposer.failures) == (1, [])


def test_a_resumed_search_retries_what_the_budget_cut_short_and_never_mixes_comparisons():
    pool, records = pool_for(), {}
    plan, probes = pool.plans[0].layout, pool.task.probes
    default = resolve(pool.task.setup, Settings(context=32768))

    def session():
        return ReplayRunner(
            dict(records), simulated(), lambda key, _, run, is_check: records.update({key: run})
        )

    assert session().measure(plan, probes, 1, 0.1).outcome == "timeout"
    assert session().measure(plan, probes, 1, 999).ok
    for rivals, runs_so_far in (([default], 3), ([default], 3), ([default, plan], 4)):
        runner = session()
        runner.begin_comparison(rivals)
        runner.measure(default, probes, 1, 999)
        assert len(records) == runs_so_far
