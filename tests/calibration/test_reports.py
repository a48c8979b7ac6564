"""Files of reports, as `validate` reads and judges them."""

import json

import pytest

from llamaplan import InputError, validate
from llamaplan.calibration.cases import case_of
from llamaplan.calibration.corpus_format import CORPUS_2026, FIRST_CORPUS, Report, shipped_reports
from llamaplan.calibration.cross_validation import folds_of

ROW = {
    "id": "a",
    "date": "2026-07",
    "engine": "llama.cpp",
    "tool": "llama-bench",
    "gpus": [{"name": "RTX 3060"}],
    "model": "Qwen3.6-35B-A3B",
    "flags": "-ngl 99 -ncmoe 30 -fa 1",
    "points": [{"test": "tg", "n": 128, "tps": 30}],
}


def layout_of(**changes):
    return case_of(Report.model_validate(ROW | changes)).layout


def validated(tmp_path, rows):
    (tmp_path / "c.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return validate(tmp_path / "c.jsonl")


def test_a_reports_speculation_and_storage_are_read_and_its_baseline_is_not(tmp_path):
    def predicted(**changes):
        (tmp_path / "c.jsonl").write_text(json.dumps(report | changes))
        return validate(tmp_path / "c.jsonl").setups[0].points[0].predicted

    report = next(
        r
        for r in map(json.loads, CORPUS_2026.read_text("utf-8").splitlines())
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


def test_a_file_is_predicted_without_a_look_at_its_speeds(tmp_path):
    reports = [json.loads(line) for line in FIRST_CORPUS.read_text("utf-8").splitlines()[:8]]
    answers = []
    for speed in (1.0, 500.0, None):
        for point in (point for report in reports for point in report["points"]):
            point["tps"] = speed
        (tmp_path / "c.jsonl").write_text("\n".join(map(json.dumps, reports)), "utf-16")
        setups = validate(tmp_path / "c.jsonl").setups
        answers.append([(p.predicted, p.low, p.high) for setup in setups for p in setup.points])
    assert answers[0] == answers[1] == answers[2]


def test_a_slip_in_a_reports_flags_costs_that_flag_alone(tmp_path):
    report = json.loads(FIRST_CORPUS.read_text("utf-8").splitlines()[0])
    (tmp_path / "c.jsonl").write_text(
        json.dumps(report | {"flags": "-ot x=CUDA7 " + report["flags"]})
    )
    result = validate(tmp_path / "c.jsonl")
    assert "CUDA7" in result.warnings[0]
    assert result.setups[0].error("tg") < 0.3
    (tmp_path / "c.jsonl").write_text('\n{"id": "a"}')
    with pytest.raises(InputError, match=r"Line 2 .*points"):
        validate(tmp_path / "c.jsonl")


def test_a_part_that_is_not_listed_is_named(tmp_path):
    assert not validated(tmp_path, [ROW]).warnings
    for part in ({"gpus": [{"name": "Zeta 9"}]}, {"cpu": "Zeta 9"}):
        (warning,) = validated(tmp_path, [ROW | part]).warnings
        assert warning.startswith("a: ") and "Zeta 9" in warning and "catalogue" in warning


def test_a_machine_counts_once_and_a_caveat_not_at_all(tmp_path):
    tps = validated(tmp_path, [ROW]).setups[0].points[0].predicted

    def row(machine, error, **more):
        points = [{"test": "tg", "n": 128, "tps": tps / (1 + error)}]
        return ROW | {"machine_id": machine, "points": points, **more}

    rows = [row("many", 1.0)] * 5 + [row("two", 0.1), row("two", 0.3), row("one", 0.01)]
    result = validated(tmp_path, [*rows, row("two", 9, caveat="vram-overcommit")])
    overall = result.classes[-1]
    assert (len(result.setups), overall.setups, overall.machines) == (9, 8, 3)
    assert overall.tg == pytest.approx(0.2)
    assert overall.coverage == pytest.approx(2 / 3)
    assert [backend.machine_class for backend in result.backends] == ["CUDA"]


@pytest.mark.parametrize(("speeds", "loss"), [((40, 35, 30), 0), ((36, 40, 30), 0.1)])
def test_a_grid_is_judged_by_what_its_predicted_best_loses(tmp_path, speeds, loss):
    rows = [
        ROW | {"grid": "g", "flags": f"-ncmoe {blocks}", "points": [{"test": "tg", "tps": tps}]}
        for blocks, tps in zip((24, 32, 40), speeds, strict=True)
    ]
    assert [r.loss for r in validated(tmp_path, rows).rankings] == [pytest.approx(loss)]
    assert not validated(tmp_path, rows[:2]).rankings


def test_a_build_is_as_old_as_its_number_unless_that_could_not_load_the_model():
    assert layout_of(model="Llama-2-7B", build="b4753").setup.build.date < "2025-04"
    assert layout_of(build="b6217").setup.build.date == "2026-07"


def test_a_note_tells_the_system_and_the_flash_kernels():
    mixed = {"flags": "-fa 1 -ctk q8_0 -ctv q4_0"}
    said = layout_of(**mixed, note="Windows 11; built with GGML_CUDA_FA_ALL_QUANTS, so it stays")
    denied = layout_of(**mixed, note="not on Windows; not built with GGML_CUDA_FA_ALL_QUANTS")
    assert (said.setup.machine.system, said.lacks_gpu_attention_kernel) == ("windows", False)
    assert (denied.setup.machine.system, denied.lacks_gpu_attention_kernel) == ("linux", True)


def test_an_unnamed_host_is_of_its_cards_time():
    assert layout_of().setup.machine.ram.kind == "DDR4"
    assert layout_of(gpus=[{"name": "RTX 5080"}]).setup.machine.ram.kind == "DDR5"
    assert layout_of(ram={"mts": 6000}).setup.machine.ram.kind == "DDR5"


def test_no_host_grid_or_authors_sweep_is_split_between_folds():
    reports = shipped_reports()
    folds = folds_of(reports)

    def folds_with(is_in):
        return {fold for report, fold in zip(reports, folds, strict=True) if is_in(report)}

    for machine in {report.machine_id for report in reports}:
        assert len(folds_with(lambda r, machine=machine: r.machine_id == machine)) == 1
    for grid in {report.grid for report in reports} - {None}:
        assert len(folds_with(lambda r, grid=grid: r.grid == grid)) == 1
    assert len(folds_with(lambda r: r.machine_id.startswith("2666v3"))) == 1
    assert len(folds_with(lambda r: "SpareCores" in (r.source or ""))) == 1
    assert len(set(folds)) == 10


def test_the_notice_credits_every_repository():
    notice = CORPUS_2026.with_name("README.md").read_text("utf-8")
    sources = {report.source for report in shipped_reports()} - {None}
    names = {
        "/".join(s.split("/")[3:5]) if "//github.com" in s else s.split("/")[2] for s in sources
    }
    assert not [name for name in names if name not in notice]
