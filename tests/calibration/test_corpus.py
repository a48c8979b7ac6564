"""Accuracy on the shipped corpus, and the reference cases with their own machine left out."""

from collections import defaultdict
from dataclasses import replace
from functools import cache
from math import log
from statistics import mean

import numpy as np
import pytest
from layouts import machine_with, model_named
from marks import slow

from llamaplan import Workload
from llamaplan.calibration.cases import case_of
from llamaplan.calibration.corpus_fit import fit_rates, is_plain, machines_by_kind
from llamaplan.calibration.corpus_format import shipped_reports
from llamaplan.calibration.cross_validation import cross_validate
from llamaplan.calibration.fitting import log_speeds, nudged, rate_arrays, slopes
from llamaplan.calibration.gain_fit import (
    called_rightly,
    held_out_gains,
    median_error,
    with_baselines,
)
from llamaplan.calibration.local import Predictor
from llamaplan.calibration.one_run import after_one_run
from llamaplan.calibration.validation import errors_of
from llamaplan.cost import Setup, Timing, constants, shipped
from llamaplan.cost.time.passes import bandwidth_ceiling_tps
from llamaplan.dialects import parse_flags
from llamaplan.domain import Build, Probe
from llamaplan.planning import Space, best_plan
from llamaplan.workflows.support.plan_tasks import task_for

REFERENCE_MACHINES = ("epyc9554", "w9-3495x", "3955wx-3090", "dgx-spark", "i5-7600k-1060")


@cache
def rows():
    return [(report, case_of(report)) for report in shipped_reports()]


@cache
def rates_without_references():
    others = [row for row in rows() if row[1].machine_id not in REFERENCE_MACHINES]
    return fit_rates(others, start=shipped().rates)


def held_out(setup_id):
    (case,) = [case for _, case in rows() if case.id == setup_id]
    assert case.machine_id in REFERENCE_MACHINES
    return Timing(case.layout, rates_without_references())


def tps(timing, test, tokens, depth=0):
    return tokens / timing.seconds(Probe(test, tokens, depth))


def planned(setup, rates, workload):
    task = task_for(setup, Predictor(), parse_flags([]), workload, "request")
    return Timing(best_plan(Space(replace(task, rates=rates))).layout, rates)


@slow
def test_the_figures_for_machines_that_are_held_out():
    """One test, since two workers would each make the ten fits."""
    folds = cross_validate(rows())
    validation = folds.validation()
    *classes, overall = validation.classes
    assert (len(validation.setups), overall.machines) == (391, 115)
    assert overall.tg <= 0.14
    assert overall.pp <= 0.21
    assert 0.76 <= overall.coverage <= 0.86
    assert min(each.coverage for each in classes) >= 0.7

    of_2026 = errors_of("2026", validation.setups[96:])
    most = {  # tg and pp
        "2026": (0.18, 0.22),
        "CPU only": (0.15, 0.17),
        "all on GPUs": (0.15, 0.23),
        "hybrid": (0.16, 0.19),
        "unified memory": (0.15, 0.25),
        "CPU": (0.15, 0.17),
        "CUDA": (0.15, 0.19),
        "Metal": (0.11, 0.28),
        "ROCm": (0.11, 0.38),
        "SYCL": (0.29, 0.57),
        "Vulkan": (0.19, 0.28),
    }
    for each in (of_2026, *classes, *validation.backends):
        most_tg, most_pp = most[each.machine_class]
        assert each.tg <= most_tg and each.pp <= most_pp, each

    assert len(validation.rankings) == 46
    assert mean(ranking.is_close for ranking in validation.rankings) >= 0.9

    one_run = after_one_run(folds)
    for test, most_error in (("tg", 0.08), ("pp", 0.15)):
        machines, errors = one_run[test]
        assert machines >= 35
        assert errors.calibrated <= most_error
        assert errors.calibrated < errors.scaled < errors.before
    assert dict(shipped().spread) == pytest.approx(folds.spread, rel=0.1)


@slow
def test_the_shipped_constants_are_the_corpus_fit():
    assert dict(shipped().rates) == pytest.approx(fit_rates(rows()), rel=0.05)
    assert shipped().machines == machines_by_kind(rows(), shipped().rates)


def test_the_constants_are_few_and_none_is_on_a_bound():
    assert len(constants()) + len(shipped().spread) <= 90
    assert set(shipped().rates) == {constant.name for constant in constants()}
    for c in constants():
        assert 0.02 < log(shipped().rates[c.name] / c.low) / log(c.high / c.low) < 0.98, c.name
        assert c.meaning and c.unit


def test_the_fit_has_no_constant_that_serves_one_machine():
    names = list(shipped().rates)
    arrays = rate_arrays(names, nudged(np.log(list(shipped().rates.values()))))
    served = defaultdict(set)
    for case in (case for report, case in rows() if is_plain(report)):
        moves = abs(slopes(np.array(log_speeds(Timing(case.layout, arrays), case.probes))))
        for index in np.flatnonzero(moves.max(axis=0) > 0.01):
            served[names[index]].add(case.machine_id)
    assert [name for name in names if len(served[name]) < 2] == ["disk_read"]
    assert not served["disk_read"]  # paged runs are not fitted


def test_the_gain_of_speculation_with_each_machine_held_out():
    reported = with_baselines(rows())
    assert all(case.layout.speculates for _, case in reported)
    gains = held_out_gains(reported, shipped().rates)
    assert len(gains) == 21
    assert median_error(gains) <= 0.15
    assert mean(called_rightly(gains)) >= 0.85


@pytest.mark.parametrize("users", [2, 4, 8])
def test_the_gain_from_several_users_as_shipped_and_with_their_machine_held_out(users):
    batched = [(report, case) for report, case in rows() if report.tool == "batched-bench"]
    assert len(batched) == 6
    for report, case in batched:
        pairs = zip(case.probes, report.points, strict=True)
        reported = {probe: point.tps for probe, point in pairs if probe.test == "tg"}
        alone, several = (next(p for p in reported if p.sequences == n) for n in (1, users))
        as_shipped = Timing(case.layout, shipped().rates)
        for timing in (as_shipped, held_out(case.id)):
            gain = users * timing.seconds(alone) / timing.seconds(several)
            assert gain == pytest.approx(reported[several] / reported[alone], rel=0.2), case.id


def test_480b_the_bandwidth_equation():
    active_bytes = 32e9 * 4 / 8
    ceiling = bandwidth_ceiling_tps([(0.26 * active_bytes, 935), (0.74 * active_bytes, 614)])
    assert (round(1000 / ceiling, 1), round(ceiling)) == (23.7, 42)


def test_480b_faster_ram_beats_a_second_3090():
    def tg(gpus, ram):
        machine = machine_with(gpus, cpu="Threadripper PRO 5975WX", ram=ram)
        setup = Setup(model_named("qwen3-coder-480b-a35b:IQ4_XS"), machine, Build())
        return tps(planned(setup, shipped().rates, Workload(context=32768)), "tg", 128)

    one = tg("RTX 3090", "256GB DDR4-3200 8ch")
    second_gpu, twice_the_ram = (
        tg("2x RTX 3090", "256GB DDR4-3200 8ch"),
        tg("RTX 3090", "256GB 410GB/s"),
    )
    assert 1 < second_gpu / one < 1.15
    assert twice_the_ram > second_gpu


def test_on_an_epyc_a_fixed_cost_keeps_the_quants_close():
    q4, q8 = (tps(held_out(f"epyc9554-{quant}"), "tg", 128) for quant in ("q4_k_m", "q8_0"))
    assert 1 < q4 / q8 < 1.3


def test_glms_speed_falls_with_depth():
    timing = held_out("w9-3495x-glm47")
    assert 2.4 <= tps(timing, "tg", 2048) / tps(timing, "tg", 2048, 122880) <= 4.5
    assert 2 <= tps(timing, "pp", 8192) / tps(timing, "pp", 8192, 122880) <= 6


def test_qwen_on_a_3090_a_larger_micro_batch_wins_and_the_planner_finds_it():
    fitted, tuned = held_out("3090-qwen36-autofit"), held_out("3090-qwen36-tuned")
    assert 1.8 <= tps(tuned, "pp", 4096, 4096) / tps(fitted, "pp", 4096, 4096) <= 3
    assert tps(tuned, "tg", 64, 4096) == pytest.approx(tps(fitted, "tg", 64, 4096), rel=0.08)
    for workload in (Workload(context=65536), Workload("agent", 65536, 4096, 64, (4096,))):
        ours = planned(tuned.layout.setup, tuned.rates, workload)
        probes = workload.within(65536).probes_at(workload.within(65536).depth)
        assert sum(map(ours.seconds, probes)) <= sum(map(tuned.seconds, probes))
        assert ours.seconds(probes[0]) <= tuned.seconds(probes[0])
