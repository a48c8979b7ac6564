"""Accuracy on the shipped corpus, and the reference cases with their own machine left out."""

import json
from dataclasses import replace
from functools import cache
from statistics import mean

import pytest
from layouts import machine_with, model_named
from marks import slow

from llamaplan import InputError, Workload, validate
from llamaplan.calibration.cases import case_of
from llamaplan.calibration.corpus_fit import fit_rates
from llamaplan.calibration.corpus_format import SHIPPED_CORPUS, SHIPPED_GAINS, read_reports
from llamaplan.calibration.gain_fit import (
    called_rightly,
    fit_draft_rates,
    held_out_gains,
    median_error,
)
from llamaplan.calibration.local import Predictor
from llamaplan.cost import Setup, Timing, constants, shipped
from llamaplan.cost.time.passes import bandwidth_ceiling_tps
from llamaplan.dialects import parse_flags
from llamaplan.domain import Build, Probe
from llamaplan.planning import Space, best_plan
from llamaplan.workflows.support.plan_tasks import task_for


@cache
def rows(path=SHIPPED_CORPUS):
    return [(report, case_of(report)) for report in read_reports(path)]


@cache
def rates_without(machine_id):
    return fit_rates([row for row in rows() if row[1].machine_id != machine_id])


def held_out(setup_id):
    (case,) = [case for _, case in rows() if case.id == setup_id]
    return Timing(case.layout, rates_without(case.machine_id))


def tps(timing, test, tokens, depth=0):
    return tokens / timing.seconds(Probe(test, tokens, depth))


def planned(setup, rates, workload):
    task = task_for(setup, Predictor(), parse_flags([]), workload, "request")
    return Timing(best_plan(Space(replace(task, rates=rates))).layout, rates)


@slow
def test_cross_validated_errors_do_not_get_worse():
    overall = validate().classes[-1]
    assert overall.setups == 101
    assert overall.tg <= 0.125
    assert overall.pp <= 0.25
    assert 0.72 <= overall.coverage <= 0.88


def test_the_shipped_constants_are_few_bounded_and_the_corpus_fit():
    assert len(constants()) + len(shipped().spread) <= 68
    assert set(shipped().rates) == {constant.name for constant in constants()}
    assert all(
        c.low <= shipped().rates[c.name] <= c.high and c.meaning and c.unit for c in constants()
    )
    refitted = fit_draft_rates(rows(SHIPPED_GAINS), fit_rates(rows()))
    assert dict(shipped().rates) == pytest.approx(refitted, rel=0.05)


def test_the_gain_of_speculation_with_each_machine_held_out():
    reported = rows(SHIPPED_GAINS)
    assert not {case.machine_id for _, case in reported} & {case.machine_id for _, case in rows()}
    assert all(case.layout.speculates for _, case in reported)
    gains = held_out_gains(reported, shipped().rates)
    assert len(gains) == 21
    assert median_error(gains) <= 0.15
    assert mean(called_rightly(gains)) >= 0.85


def test_a_reports_speculation_and_storage_are_read_and_its_baseline_is_not(tmp_path):
    def predicted(**changes):
        (tmp_path / "c.jsonl").write_text(json.dumps(report | changes))
        return validate(tmp_path / "c.jsonl").setups[0].points[0].predicted

    report = next(
        r
        for r in map(json.loads, SHIPPED_GAINS.read_text().splitlines())
        if r["id"] == "mtp-3090-n2"
    )
    said, plain_flags = report["speculation"], report["flags"].partition(" --spec-type")[0]
    assert predicted(speculation=said | {"baseline_tps": 1}) == predicted()
    assert predicted(speculation=said | {"acceptance": 0.4}) < 0.8 * predicted()
    assert (
        predicted(flags=plain_flags) == predicted() > predicted(flags=plain_flags, speculation=None)
    )
    small = {"gpus": [], "ram": {"gib": 8}, "flags": "-c 512 --no-repack", "speculation": None}
    assert predicted(**small, storage={"kind": "SATA SSD"}) < 0.1 * predicted(**small)


@pytest.mark.parametrize("users", [2, 4, 8])
def test_the_gain_from_several_users_as_shipped_and_with_their_machine_held_out(users):
    # One machine alone shows a GPU's tiled kernels on few tokens, so without it they are a guess.
    held_out_error = 0.25 if users == 8 else 0.2
    batched = [(report, case) for report, case in rows() if report.tool == "batched-bench"]
    assert len(batched) == 5
    for report, case in batched:
        pairs = zip(case.probes, report.points, strict=True)
        reported = {probe: point.tps for probe, point in pairs if probe.test == "tg"}
        alone, several = (next(p for p in reported if p.sequences == n) for n in (1, users))
        as_shipped = Timing(case.layout, shipped().rates)
        for timing, error in ((as_shipped, 0.2), (held_out(case.id), held_out_error)):
            gain = users * timing.seconds(alone) / timing.seconds(several)
            assert gain == pytest.approx(reported[several] / reported[alone], rel=error), case.id


def test_a_file_is_predicted_without_a_look_at_its_speeds(tmp_path):
    reports = [json.loads(line) for line in SHIPPED_CORPUS.read_text().splitlines()[:8]]
    answers = []
    for speed in (1.0, 500.0, None):
        for point in (point for report in reports for point in report["points"]):
            point["tps"] = speed
        (tmp_path / "c.jsonl").write_text("\n".join(map(json.dumps, reports)), "utf-16")
        setups = validate(tmp_path / "c.jsonl").setups
        answers.append([(p.predicted, p.low, p.high) for setup in setups for p in setup.points])
    assert answers[0] == answers[1] == answers[2]


def test_a_slip_in_a_reports_flags_costs_that_flag_alone(tmp_path):
    report = json.loads(SHIPPED_CORPUS.read_text().splitlines()[0])
    (tmp_path / "c.jsonl").write_text(
        json.dumps(report | {"flags": "-ot x=CUDA7 " + report["flags"]})
    )
    result = validate(tmp_path / "c.jsonl")
    assert "CUDA7" in result.warnings[0]
    assert result.setups[0].error("tg") < 0.3
    (tmp_path / "c.jsonl").write_text('\n{"id": "a"}')
    with pytest.raises(InputError, match=r"Line 2 .*points"):
        validate(tmp_path / "c.jsonl")


def test_case_a_the_bandwidth_equation():
    active_bytes = 32e9 * 4 / 8
    ceiling = bandwidth_ceiling_tps([(0.26 * active_bytes, 935), (0.74 * active_bytes, 614)])
    assert (round(1000 / ceiling, 1), round(ceiling)) == (23.7, 42)


def test_case_a_faster_ram_beats_a_second_3090():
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


def test_case_b_a_fixed_cost_keeps_the_quants_close():
    q4, q8 = (tps(held_out(f"epyc9554-{quant}"), "tg", 128) for quant in ("q4_k_m", "q8_0"))
    assert 1 < q4 / q8 < 1.3


def test_case_c_speed_falls_with_depth():
    timing = held_out("w9-3495x-glm47")
    assert 2.4 <= tps(timing, "tg", 2048) / tps(timing, "tg", 2048, 122880) <= 4.5
    assert 2 <= tps(timing, "pp", 8192) / tps(timing, "pp", 8192, 122880) <= 6


def test_case_d_a_larger_micro_batch_wins_and_the_planner_finds_it():
    fitted, tuned = held_out("3090-qwen36-autofit"), held_out("3090-qwen36-tuned")
    assert 1.8 <= tps(tuned, "pp", 4096, 4096) / tps(fitted, "pp", 4096, 4096) <= 3
    assert tps(tuned, "tg", 64, 4096) == pytest.approx(tps(fitted, "tg", 64, 4096), rel=0.08)
    for workload in (Workload(context=65536), Workload("agent", 65536, 4096, 64, (4096,))):
        ours = planned(tuned.layout.setup, tuned.rates, workload)
        probes = workload.within(65536).probes_at(workload.within(65536).depth)
        assert sum(map(ours.seconds, probes)) <= sum(map(tuned.seconds, probes))
        assert ours.seconds(probes[0]) <= tuned.seconds(probes[0])
