"""Which imported runs calibrate. Speeds are stated against the prediction of the day."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from functools import cache

import pytest
from layouts import PASTES, layout_of, machine_with, model_named

from llamaplan import Workload, compare, import_results, list_measurements, plan, predict
from llamaplan.calibration.local import calibrated
from llamaplan.cost import Timing, shipped
from llamaplan.domain import InputError, Point, Probe
from llamaplan.domain.warnings import warning_codes
from llamaplan.engine.ceilings import impossible_speeds
from llamaplan.importing import read_results
from llamaplan.importing.found import StatedModel
from llamaplan.importing.models import unlike_name
from llamaplan.machine import describe_machine

PC = machine_with("RTX 3090", cpu="7950X", ram="96GB DDR5-6000 2ch")
OSS, FLAGS = "gpt-oss-120b:MXFP4", "-c 32768 -ngl 99 --n-cpu-moe 26 -ub 2048"
PROBES = Probe("pp", 2048), Probe("tg", 400, 2048)
REQUEST = Workload(prompt_tokens=2048, output_tokens=400, depths=(2048,), speculate="off")


def speeds(factor=1.0, flags=FLAGS):
    timing = Timing(layout_of(OSS, flags, PC), shipped().rates)
    return [factor * probe.tokens / timing.seconds(probe) for probe in PROBES]


def server_log(factor=0.8, flags=FLAGS):
    pp, tg = speeds(factor, flags)
    return (
        "slot print_timing: id  0 | task 0 |\n"
        f"prompt eval time = {2048e3 / pp:.2f} ms / 2048 tokens\n"
        f"       eval time = {400e3 / tg:.2f} ms / 400 tokens\n"
    )


def table(backend, tg=None):
    row = f"| {backend} | tg128 | {tg or speeds(0.8)[1]:.2f} |"
    return f"| backend | test | t/s |\n|---|---|---|\n{row}\n\nbuild: 0123abc (7000)\n"


def imported(text, flags=FLAGS, **options):
    return import_results(text, **{"model": OSS, "machine": PC, "flags": flags} | options)


def predicted(flags="-c 32768 -ngl 99 --n-cpu-moe 32", **options):
    return predict(OSS, flags, **{"machine": PC, "workload": REQUEST} | options)


def planned():
    found = plan(OSS, machine=PC, workload=REQUEST)
    return found.speed, found.command


uncalibrated_plan = cache(planned)  # each test asks for it before it stores anything
LOG = server_log()
SET_ASIDE = {
    "draft": (LOG, "-md d.gguf", "drafts"),
    "n-grams": (LOG, "--spec-type ngram-mod", "drafts"),
    "logged draft": (f"srv load_model: loading draft model 'd.gguf'\n{LOG}", "", "drafts"),
    "experts": (LOG, "--override-kv gpt-oss.expert_used_count=int:2", "--override-kv"),
    "expert cache": (LOG, "--moe-cache-mib 4096", "expert cache"),
    "variable": (f"GGML_CUDA_DISABLE_GRAPHS=1 llama-server -fa on\n{LOG}", "", "DISABLE_GRAPHS"),
    "slots": (LOG, "-np 4", "4 slots"),
    "model": (f"llama-server -m /m/Qwen3-4B-Instruct-2507-Q4_K_M.gguf\n{LOG}", "", "Qwen3-4B"),
    "backend": (table("Vulkan"), "", "ran on Vulkan"),
    "logged backend": (f"load_tensors: Vulkan0 model buffer size = 9 MiB\n{LOG}", "", "Vulkan"),
    "users": (table("CUDA", 9).replace("tg128", "tg128, 8 users"), "-np 8", "one user"),
    "far": (f"build: 7000 (0123abc)\n{server_log(0.2)}", "", "x slower"),
}


@pytest.mark.parametrize(("text", "flags", "cause"), SET_ASIDE.values(), ids=SET_ASIDE)
def test_a_run_that_is_set_aside_is_stored_and_named_and_changes_no_plan(text, flags, cause):
    before = uncalibrated_plan()
    result = imported(text, f"{FLAGS} {flags}")
    assert result.set_aside == tuple(m.id for m in list_measurements()) != ()
    assert cause in result.warnings[0]
    assert planned() == before


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        (LOG, "--override-kv tokenizer.ggml.add_bos_token=bool:false --jinja"),
        (f"slot launch_slot_: id  0 | task 0 | processing task\n{LOG}", "-np 4"),
        (table("CUDA,RPC"), ""),
    ],
    ids=["harmless flags", "one request at a time", "own backend"],
)
def test_one_good_run_moves_other_settings(text, flags):
    before = predicted().speed[0].tg
    assert not imported(text, f"{FLAGS} {flags}").warnings
    after = predicted().speed[0].tg
    assert after.evidence == "calibrated"
    assert after.tps < 0.92 * before.tps


def test_the_whole_log_lifts_the_doubt_about_its_timings():
    flags, whole = f"{FLAGS} -np 4", f"slot launch_slot_: id  0 | task 0 | processing task\n{LOG}"
    assert imported(LOG, flags).set_aside
    assert imported(whole, flags).added
    assert predicted().evidence == "calibrated"
    assert not imported(LOG, flags).added


def test_a_run_without_the_gpu_does_not_vouch_for_it():
    imported(table("CPU", speeds(0.9, "-dev none")[1]), "")
    on_cpu, on_gpu = (
        predict("gpt-oss-20b:MXFP4", f"-c 4096 {flags}", machine=PC).speed[0].tg.evidence
        for flags in ("-dev none", "-ngl 99")
    )
    assert (on_cpu, on_gpu) == ("calibrated", "predicted")


@pytest.mark.parametrize(
    ("file", "model", "is_other"),
    [
        ("Mistral-Nemo-Instruct-2407-Q4_K_M.gguf", OSS, True),
        ("unsloth/Qwen3-4B-GGUF:Q4_K_M", "qwen3-30b-a3b:Q4_K_M", True),
        ("model.gguf", OSS, False),
        ("ggml-model-Q4_K_M.gguf", OSS, False),
        ("Huihui-abliterated-30B-A3B-Q4_K_M.gguf", "qwen3-30b-a3b:Q4_K_M", False),
        ("GLM-Steam-Air-Q4_K_M.gguf", "glm-4.5-air:Q4_K_M", False),
    ],
)
def test_a_files_name_may_show_another_model(file, model, is_other):
    assert bool(unlike_name(StatedModel(file=file), model_named(model))) == is_other


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (table("CUDA", 160), "tg 160 t/s is impossible.*read the weights.*check --model"),
        (table("CUDA", 2e5).replace("tg128", "pp512"), "pp .* is impossible.*multiply"),
        (table("CUDA", 1).replace("1.00", "1e308"), "'1e308' is not a number"),
        (LOG.replace(LOG.split("=")[-1], " 2500.00 ms / 400 tokens\n"), "tg 160 t/s"),
        (f"print_info: model params     = 4.02 B\n{LOG}", "4.02B parameters"),
    ],
    ids=["tg", "pp", "1e308", "with its prompt", "logged size"],
)
def test_what_cannot_be_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        imported(text)
    assert not list_measurements()


@pytest.mark.parametrize(
    ("model", "flags", "machine", "times_the_ceiling", "is_possible"),
    [
        (OSS, FLAGS, PC, 1.4, True),
        (OSS, FLAGS, PC, 1.7, False),
        (OSS, f"{FLAGS} --spec-type ngram-mod", PC, 4, True),
        (OSS, FLAGS, describe_machine(gpus=["RTX 3090"]), 4, True),
        ("qwen3.5-0.8b:Q4_K_M", "", machine_with(cpu="EPYC 9684X"), 4, True),  # 1152 MiB of cache
    ],
    ids=["overclocked", "beyond", "drafts", "guessed RAM", "cached"],
)
def test_the_ceiling_allows_for(model, flags, machine, times_the_ceiling, is_possible):
    layout = layout_of(model, flags, machine)
    ceiling = Timing(layout.as_bench(), shipped().rates).ceiling_tps()
    points = [Point(Probe("tg", 128, 0, users), times_the_ceiling * ceiling) for users in (1, 2)]
    assert len(impossible_speeds(layout, points)) == (0 if is_possible else 2)


@pytest.mark.parametrize("tps", [1e308, 1e-300, 5000])
def test_an_absurd_speed_in_the_store_changes_nothing(home, tps):
    before = predicted().speed
    (stored,) = imported(LOG).added
    with closing(sqlite3.connect(home / "store.sqlite")) as db, db:
        db.execute("UPDATE measurements SET body = json_set(body, '$.run.points[1].tps', ?)", [tps])
    result = predicted()
    assert result.speed == before
    assert stored.id in " ".join((*result.warnings, *result.notes))


def test_a_slow_server_is_named_and_shown_for_its_own_settings_alone(llamaplan):
    path = PASTES / "slow-server.log"
    command = path.read_text("utf-8").partition("\n")[0]
    others = [command.replace("moe 20", "moe 24"), command.replace("131072", "32768")]
    before = [predict(command=other, machine=PC).speed for other in others]
    parts = ("--cpu", "7950X", "--ram", "96GB DDR5-6000 2ch", "--gpu", "3090")
    _, answer = llamaplan("import", path, "--model", "qwen3.6-35b-a3b", *parts)
    assert answer["set_aside"] == [answer["added"][0]["id"]]
    assert answer["warning_codes"] == ["run_far"]

    own = predict(command=command, machine=PC)
    assert (own.speed[-1].tg.tps, own.speed[-1].tg.evidence) == (
        pytest.approx(12, 0.02),
        "measured",
    )
    assert "measured_far" in warning_codes(own.warnings)
    deep = predict(command=command, machine=PC, workload=Workload(depths=(125_000,))).speed[0].pp
    assert deep.tps < 200
    assert [predict(command=other, machine=PC).speed for other in others] == before


def test_a_far_run_names_its_build_for_its_own_settings_until_a_good_one_follows():
    footer = "build: 10000 (0123abc)\n"
    imported(footer + server_log(0.2))
    own = predicted(FLAGS)
    assert (own.build.number, own.speed[0].tg.evidence) == (10000, "measured")
    assert predicted().build.number is None
    imported(footer + LOG)
    assert predicted(FLAGS).speed[0].tg.tps == pytest.approx(speeds(0.8)[1], rel=0.02)


def run_of(blocks, factor):
    flags = FLAGS.replace("26", str(blocks))
    return layout_of(OSS, flags, PC), list(map(Point, PROBES, speeds(factor, flags)))


@pytest.mark.parametrize(
    ("runs", "own", "followed"),
    [
        ([(26, 0.4)], (), 0.4),
        ([(26, 0.2)], (), 1),
        ([(26, 0.2), (26, 0.21), (26, 0.19)], (), 1),
        ([(26, 0.3), (28, 0.1), (30, 0.03)], (), 1),
        ([(26, 0.2), (28, 0.21), (30, 0.19)], (), 0.2),
        ([(26, 0.05)], (0,), 0.05),
    ],
    ids=["near", "far", "repeated", "disagreeing", "agreeing", "our own"],
)
def test_far_runs_count_when_they_are_borne_out(runs, own, followed):
    predictor = calibrated([run_of(*run) for run in runs], own=own)
    layout, points = run_of(27, followed)
    timing = Timing(layout, predictor.rates)
    for point in points:
        assert predictor.rate(timing, point.probe).tps == pytest.approx(point.tps, rel=0.2)


def test_other_base_constants_are_the_prior():
    other = 0.9 * shipped().rates["sockets_read"]  # which no run on one socket can move
    base = replace(shipped(), rates={**shipped().rates, "sockets_read": other})
    assert calibrated([], base).rates == base.rates
    assert calibrated([run_of(26, 1)], base).rates["sockets_read"] == pytest.approx(other, 0.01)


def test_what_ifs_keep_the_calibration_and_name_their_evidence():
    imported(server_log(0.6))
    changes = ["ram=192GB", "ram=DDR5-8000", "gpu=RTX PRO 6000 Blackwell"]
    rows = compare(OSS, changes=changes, machine=PC, workload=REQUEST).rows
    now, larger, faster, new_card = (row.plan.speed[0].tg for row in rows)
    assert larger.tps == pytest.approx(now.tps, rel=0.01)
    assert 1 < faster.tps / now.tps < 8000 / 6000
    assert [now.evidence, larger.evidence, faster.evidence] == ["calibrated"] * 3
    assert new_card.evidence == "predicted"


def test_a_consoles_last_continuation_mark_takes_in_no_log_line():
    text = (PASTES / "powershell-console.txt").read_text("utf-8")
    (series,) = read_results(text).series
    assert (series.build.number, series.build.commit) == (10892, "e5a8d439c")
    assert (series.settings.extra, series.settings.fit_margin_mib) == (("-lv", "4"), (16000,))
    wrapped = "llama-server -c 4096 -ot \\\n  exps=CPU -t \\\n  4 \\\nsrv init: ready\n"
    (series,) = read_results(wrapped + LOG).series
    assert (series.settings.threads, series.settings.extra) == (4, ())


def test_only_batched_benchs_row_of_one_is_one_users_speed():
    """From weights/data/u39_moe_sweep.log of github.com/FedericoTs/quantprobe."""
    model, flags = "qwen3-30b-a3b:Q2_K", "-ngl 99 -ot exps=CPU"
    machine = machine_with("GTX 1060 6GB", cpu="i5-7600K", ram="16GB DDR4-3000")
    imported(PASTES / "batched-1060.txt", flags, model=model, machine=machine)
    request = Workload(prompt_tokens=64, output_tokens=128, depths=(0,))
    result = predict(model, f"-c 8192 -t 4 {flags}", machine=machine, workload=request)
    assert result.build.family == "llama.cpp"
    assert result.speed[0].tg.tps == pytest.approx(19.67, rel=0.01)
