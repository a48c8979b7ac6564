from dataclasses import replace

import pytest
from layouts import layout_of, machine_with, model_named

from llamaplan import Workload, bench, predict
from llamaplan.calibration.local import calibrated
from llamaplan.calibration.slices import choose_slice
from llamaplan.cost import Setup, Timing, shipped
from llamaplan.cost.time.work import work_of
from llamaplan.domain import Build, Point, Probe, Run
from llamaplan.domain.warnings import warning_codes
from llamaplan.engine import EngineRunner
from llamaplan.workflows.support.measuring import record

MACHINE, MODEL = machine_with(), "qwen3-30b-a3b:Q4_K_M"
TRUE_RATES = {**shipped().rates, "ram_read": 0.4, "cpu_matrix": 30.0}


def true_tps(flags, probe):
    return probe.tokens / Timing(layout_of(MODEL, flags, MACHINE), TRUE_RATES).seconds(probe)


def store_run(flags, factor=1.0, engine="llama.cpp", tests=("pp", "tg")):
    probes = [Probe(test, 128) for test in tests]
    points = tuple(Point(probe, true_tps(flags, probe) * factor) for probe in probes)
    record(layout_of(MODEL, flags, MACHINE, engine), Run("ok", points), "bench", stand_in=False)


def predicted(machine=MACHINE, engine="llama.cpp"):
    workload = Workload("chat", 4096, 128, 128, (0,))
    return predict(MODEL, "-t 12", machine=machine, engine=engine, workload=workload)


def test_runs_correct_other_settings_and_narrow_their_intervals():
    before = predicted().speed[0].tg
    for threads in (4, 8, 16):
        store_run(f"-c 4096 -t {threads}")
    result = predicted()
    after, truth = result.speed[0].tg, true_tps("-c 4096 -t 12", Probe("tg", 128))
    assert before.tps > 1.3 * truth
    assert after.tps == pytest.approx(truth, rel=0.04)
    assert after.high / after.low < before.high / before.low
    assert result.evidence == "calibrated"
    assert "Calibrated on 3 stored runs" in " ".join(result.notes)


def test_one_wild_run_does_not_bend_the_fit():
    for threads in (4, 8, 16, 14):
        store_run(f"-c 4096 -t {threads}")
    calm = predicted().speed[0]
    store_run("-c 4096 -t 10", factor=0.2)
    result = predicted()
    assert result.speed[0] == calm
    assert "4 stored runs" in " ".join(result.notes)
    assert "is set aside: its pp is" in " ".join(result.notes)


@pytest.mark.parametrize(("earlier_runs", "code"), [(0, "own_run_far"), (3, "run_far")])
def test_bench_names_a_far_run_at_once(earlier_runs, code, tiny_gguf, tmp_path, monkeypatch):
    local, build = replace(MACHINE, is_local=True), Build(folder=tmp_path)
    slowness = {4: 1, 6: 1, 8: 1, 16: 30}  # by threads

    def measure(_, layout, probes, repetitions, limit_s):
        timing = Timing(layout, shipped().rates)
        speeds = [p.tokens / timing.seconds(p) / slowness[layout.threads] for p in probes]
        return Run("ok", tuple(Point(p, s, (s,)) for p, s in zip(probes, speeds, strict=True)))

    def codes(threads):
        return warning_codes(bench(tiny_gguf, f"-t {threads}").warnings)

    setup = Setup(model_named(tiny_gguf), local, build)
    monkeypatch.setattr("llamaplan.workflows.bench.setup_for_running", lambda *_, **__: setup)
    monkeypatch.setattr(EngineRunner, "measure", measure)
    for threads in (4, 6, 8)[:earlier_runs]:
        assert not {"own_run_far", "run_far"} & set(codes(threads))
    assert code in codes(16)


def test_unlike_machines_and_builds_are_never_merged():
    store_run("-c 4096 -t 8", engine="llama.cpp@9222", tests=("tg",))
    own = predicted(engine="llama.cpp@9222").speed[0]
    assert (own.pp.evidence, own.tg.evidence) == ("predicted", "calibrated")
    other_ram = replace(MACHINE, ram=replace(MACHINE.ram, speed_mts=4800, bandwidth_gbs=76.8))
    for other in (predicted(engine="llama.cpp@9518"), predicted(engine="ik"), predicted(other_ram)):
        assert other.speed[0].tg.evidence == "predicted"


def test_a_slice_keeps_the_mix_of_layer_kinds_and_devices():
    layout = layout_of(
        "qwen3.6-35b-a3b:Q8_0", "-c 4096 -ngl 99 -ncmoe 20", machine_with("RTX 3090")
    )
    piece = choose_slice(layout.setup.model, 8e9)
    gpu, host = work_of(piece.layout(layout))
    assert piece.model.size_bytes <= 8e9
    assert {a.cache.kind: a.count for a in gpu.attention} == {"recurrent": 6, "full": 2}
    assert (gpu.ffn_layers, host.ffn_layers) == pytest.approx((4, 4))


def test_a_slice_of_huge_layers_has_fewer_experts_but_uses_as_many():
    piece = choose_slice(model_named("kimi-k2:Q8_0"), 9e9).model
    assert piece.size_bytes <= 9e9
    assert (piece.block_count, piece.experts_used) == (2, 8)
    assert piece.expert_count < 384


@pytest.mark.parametrize(
    "other", ["-no-fmoe", "-mla 1", "-ser 2,1", "-mqkv", "-ger", "-rtr", "--override-kv a=int:1"]
)
def test_unlike_settings_do_not_share_a_correction(other):
    probe = Probe("tg", 128)
    usual, respelled, unlike = (
        layout_of("glm-4.7-flash:Q4_K_M", flags, MACHINE, "ik")
        for flags in ("-c 4096", "-c 8192 -t 16 -fa on --jinja -ub 1024", f"-c 4096 {other}")
    )
    tps = probe.tokens / Timing(usual, shipped().rates).seconds(probe)
    predictor = calibrated([(usual, [Point(probe, 1.2 * tps)])])
    # A leftover that no constant explains, and that belongs to the measured settings alone.
    skewed = replace(predictor, curves={key: ([0.0], [0.1]) for key in predictor.curves})

    def correction(layout):
        timing = Timing(layout, predictor.rates)
        return skewed.rate(timing, probe).tps * timing.seconds(probe) / probe.tokens

    assert [correction(x) for x in (usual, respelled, unlike)] == pytest.approx(
        [1.105, 1.105, 1], abs=0.001
    )
