"""The verdict on simulated machines: when it stops, and what it may claim."""

import random
from dataclasses import replace

import pytest
from contest_players import verdict_of
from searches import HONEST, searched, simulated, usual_pool
from simulated_truths import Cliff

from llamaplan.basics.ratios import RISK, paired_gains
from llamaplan.domain import Point, Run, Workload
from llamaplan.tuning.check import first_that_serves
from llamaplan.tuning.confirmation import Confirmation
from llamaplan.tuning.verdict import judged, rows_of


def test_equal_settings_seldom_show_a_gain_and_a_real_one_shows():
    rng = random.Random(0)

    def claims(true_gain):
        rounds = [rng.lognormvariate(0, 0.1) for _ in range(4)]  # whole rounds are slow or fast
        times = [
            [r * rng.lognormvariate(0, 0.03) / gain for r in rounds] for gain in (1, true_gain, 1)
        ]
        return any(gain.is_real for gain in paired_gains(times[0], times[1:]))

    assert sum(claims(1.0) for _ in range(1000)) <= 40
    assert sum(claims(1.15) for _ in range(100)) >= 95


def confirmed_at(search, gain, rng):
    """With every speed of the finalist so many times the baseline's."""
    scheduler, before = search.scheduler, list(search.scheduler.history)

    def time_turns(layout, turns, limit_s):
        tps = (1 if layout is search.baselines[0].layout else gain) * rng.lognormvariate(0, 0.03)
        return Run("ok", tuple(Point(probe, tps) for probe in turns.probes), in_server=True)

    scheduler.instrument.time_turns, search.learn = time_turns, lambda *_, **__: None
    confirmation = Confirmation(search)
    confirmation.measure()
    scheduler.history[:] = before
    return confirmation


def test_it_stops_when_the_verdict_is_clear_and_looking_early_adds_no_false_gain():
    search, rng = searched(simulated(), most_runs=1), random.Random(0)

    def outcomes(gain, count):
        confirmations = [confirmed_at(search, gain, rng) for _ in range(count)]
        claims = sum(c.preference()[0] is not c.reference for c in confirmations)
        return claims / count, sum(c.rounds for c in confirmations) / count

    assert outcomes(2.0, 20) == (1, 3)
    false_gains, rounds = outcomes(1.0, 600)
    assert false_gains <= RISK / 2 + 0.01  # with 5% at each of its six looks, it is 0.07
    assert rounds < 4.5
    found, rounds = outcomes(1.1, 40)
    assert (found >= 0.9, 3 < rounds < 7) == (True, True)


def test_an_early_verdicts_interval_is_wider_than_that_of_a_single_look():
    confirmation = confirmed_at(searched(simulated(), most_runs=1), 2.0, random.Random(0))
    winner = confirmation.preference()[0]
    stated, single = (confirmation.gains(confirmation.reference, r)[winner] for r in (None, RISK))
    assert stated.low < single.low < single.high < stated.high


@pytest.mark.parametrize("budget_s", [240, 600, 8 * 3600])
def test_no_micro_batch_is_timed_with_a_shorter_prompt(budget_s):
    pool = usual_pool("-ub 4096", workload=Workload("agent", 32768, 8192, 64, (16384,)))
    search = searched(simulated(), pool, most_runs=5, budget_s=budget_s)
    assert verdict_of(search)[0].rounds
    timed = [attempt for attempt in search.scheduler.history if attempt.stage != "check"]
    assert all(a.probes[0].tokens >= a.candidate.layout.micro_batch for a in timed)
    assert {a.candidate.layout.micro_batch for a in timed} == {512, 4096}


def test_a_micro_batch_that_only_the_opening_fills_is_timed_there():
    search = searched(simulated(noise=0.001, drift=0), usual_pool("-ub 4096 -t 8"), most_runs=2)
    confirmation, winner = verdict_of(search)
    opening, *_, prompt, _ = rows_of(confirmation, winner)
    assert (opening.probe.label, prompt.probe.tokens) == ("pp4096", 875)
    assert opening.gain.ratio > 1.5 * prompt.gain.ratio
    task = search.scheduler.pool.task
    true_gain = HONEST.cost(task, confirmation.reference) / HONEST.cost(task, winner)
    assert judged(confirmation, winner)[0].ratio == pytest.approx(true_gain, rel=0.05)


def test_a_winner_that_fails_in_the_server_gives_way():
    runner = simulated()
    confirmation = Confirmation(searched(runner, most_runs=4))
    confirmation.measure()
    answers, verify = [Run("crashed", message="boom")], runner.verify
    runner.verify = lambda *arguments: answers.pop() if answers else verify(*arguments)
    assert first_that_serves(confirmation).candidate is confirmation.preference()[1]


def test_a_baseline_far_slower_than_predicted_is_compared_on_shorter_turns():
    truth = replace(HONEST, cliffs=(Cliff("ubatch", lambda size: size == 512, 12, ("pp",)),))
    pool = usual_pool(workload=Workload("agent", 32768, 512, 64, (16384,), speculate="off"))
    runner = simulated(truth)
    confirmation, winner = verdict_of(searched(runner, pool, most_runs=4, budget_s=600))
    assert confirmation.reference.name == "the engine's default"
    assert (winner is not None, runner.elapsed_s <= 600) == (True, True)


def test_drift_between_the_search_and_the_verdict_is_said():
    def drift(slowness):
        runner = simulated(noise=0.001, drift=0)
        pool = usual_pool(workload=Workload("agent", 8192, 512, 64, (0,), speculate="off"))
        search = searched(runner, pool, most_runs=1)
        runner.slowness = slowness
        return verdict_of(search)[0].drift

    assert (drift(1), drift(1.25)) == (None, pytest.approx(0.8, abs=0.01))
