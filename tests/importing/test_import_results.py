"""From a text to the store, and on to better predictions."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from llamaplan.cli.app import run
from llamaplan.domain import Build, InputError, Workload
from llamaplan.importing import read_results
from llamaplan.machine import describe_machine, machine_key
from llamaplan.model import synthetic_model
from llamaplan.workflows import import_results as workflow
from llamaplan.workflows.history import list_measurements
from llamaplan.workflows.import_results import import_results
from llamaplan.workflows.predict import predict

PASTES = Path(__file__).parents[1] / "data" / "pastes"
EPYC_QUANTS = (PASTES / "epyc-quants.txt").read_text(encoding="utf-8")
GLM_DEPTHS = (PASTES / "glm-depths.txt").read_text(encoding="utf-8")
QUANT_TABLES = EPYC_QUANTS.strip().split("\n\n")
CODER = "qwen3-coder-30b-a3b"
EPYC = describe_machine(cpu="EPYC 9554", ram="192GB DDR5-4800 12ch", gpus=["none"])
XEON = describe_machine(
    cpu="Xeon w9-3495X", ram="512GB DDR5-6000 8ch", gpus=["RTX PRO 6000 Blackwell"]
)


def depth_rows(keep):
    def is_kept(line):
        cells = line.split("|")
        return len(cells) < 4 or not cells[3].strip().isdigit() or keep(int(cells[3]))

    return "\n".join(filter(is_kept, GLM_DEPTHS.split("\n")))


@pytest.fixture
def local(monkeypatch):
    """This machine is a small desktop with b9222 installed."""
    machine = replace(describe_machine(cpu="Ryzen 9 7950X", ram="64GB DDR5-6000"), is_local=True)
    build = Build(dialect="mmap", number=9222, commit="3c585b3", date="2026-05", folder=Path("bin"))
    monkeypatch.setattr(workflow, "this_machine", lambda engine: machine)
    monkeypatch.setattr(workflow, "installed_build", lambda: build)
    return machine, build


def test_two_quants_on_an_epyc_predict_the_other_three():
    import_results(f"{QUANT_TABLES[0]}\n{QUANT_TABLES[4]}", model=CODER, machine=EPYC)
    errors = {}
    for series in read_results("\n".join(QUANT_TABLES[1:4])).series:
        for point in series.points:
            prediction = predict(
                f"{CODER}:{series.model.quant}",
                command="llama-bench --numa distribute -t 64",  # as measured: it does not sample
                machine=EPYC,
                workload=Workload(output_tokens=point.probe.tokens, depths=(0,)),
            )
            rate = prediction.speed[0].tg
            assert rate.evidence == "calibrated"
            errors[series.model.quant, point.probe.tokens] = rate.tps / point.tps - 1
    assert len(errors) == 15
    assert max(map(abs, errors.values())) <= 0.08, errors


def test_three_depths_of_glm_predict_the_other_thirteen():
    known = (0, 32768, 122880)
    import_results(depth_rows(lambda depth: depth in known), model="glm-4.7", machine=XEON)
    (others,) = read_results(depth_rows(lambda depth: depth not in known)).series
    depths = tuple(dict.fromkeys(point.probe.depth for point in others.points))
    prediction = predict(
        "glm-4.7:IQ3_KS",
        command=GLM_DEPTHS.partition("\n\n")[0],
        machine=XEON,
        workload=Workload(prompt_tokens=8192, output_tokens=2048, depths=depths),
    )
    rows = dict(zip(depths, prediction.speed, strict=True))
    errors = {
        point.probe: getattr(rows[point.probe.depth], point.probe.test).tps / point.tps - 1
        for point in others.points
    }
    assert len(errors) == 26
    assert max(map(abs, errors.values())) <= 0.10, errors


def test_each_table_gets_its_own_quant_and_the_defaults_of_its_day():
    imported = import_results(EPYC_QUANTS, model=f"{CODER}:Q8_0", machine=EPYC)
    quants = [m.model.label.partition(":")[2] for m in imported.added]
    assert quants == ["Q4_K_M", "Q5_K_M", "Q6_K", "Q8_0", "BF16"]
    assert "several quants" in imported.notes[0]
    first = imported.added[0]
    assert (first.build.number, first.build.date, first.build.folder) == (6040, "2025-08", None)
    assert (first.settings.flash_attention, first.settings.context) == (False, 2048)


def test_importing_again_adds_nothing(tmp_path):
    first = import_results(GLM_DEPTHS, model="glm-4.7", machine=XEON)
    lines = GLM_DEPTHS.strip().split("\n")
    path = tmp_path / "reversed.txt"
    path.write_bytes("\r\n".join(lines[:-16] + lines[:-17:-1]).encode("utf-16"))
    for source in (GLM_DEPTHS, path, depth_rows(lambda depth: depth < 9000)):
        again = import_results(source, model="glm-4.7", machine=XEON)
        assert not again.added
        assert [m.id for m in again.already_stored] == [first.added[0].id]
    assert len(list_measurements()) == 1


def test_a_longer_table_adds_only_its_new_rows():
    import_results(depth_rows(lambda depth: depth < 9000), model="glm-4.7", machine=XEON)
    longer = import_results(GLM_DEPTHS, model="glm-4.7", machine=XEON)
    assert [len(m.run.points) for m in longer.added + longer.already_stored] == [28, 4]


@pytest.mark.parametrize(
    ("named", "stored", "note"),
    [("Q8_0", "Q4_K_M", "17.28 GiB"), ("Q4_K_M", "Q4_K_M", None)],
)
def test_a_quant_that_the_size_contradicts(named, stored, note):
    imported = import_results(QUANT_TABLES[0], model=f"{CODER}:{named}", machine=EPYC)
    assert imported.added[0].model.label == f"{CODER}:{stored}"
    assert [note in text for text in imported.notes] == [True] * bool(note)


def test_a_file_that_the_catalogue_lacks_is_rebuilt_to_its_size():
    text = QUANT_TABLES[0].replace("Q4_K_M.gguf", "UD-Q4_K_XL.gguf").replace("17.28", "18.10")
    (added,) = import_results(text, model=CODER, machine=EPYC).added
    assert added.model.size_bytes / 2**30 == pytest.approx(18.1, rel=0.01)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (EPYC_QUANTS, {"machine": EPYC}, f"Add --model {CODER}"),
        (EPYC_QUANTS, {"model": CODER}, "64 threads. Describe its machine with --cpu"),
        (EPYC_QUANTS, {"model": "gpt-oss-120b", "machine": EPYC}, "30.5B parameters"),
        (GLM_DEPTHS, {"model": CODER, "machine": XEON}, "it is of glm-4.7"),
        (GLM_DEPTHS.partition("\n\n")[2], {"model": "glm-4.7", "machine": XEON}, "glm-4.7:QUANT"),
        (GLM_DEPTHS.partition("\n\n")[2], {"model": "glm-4.7:IQ3_KS", "machine": XEON}, "after --"),
        (QUANT_TABLES[0].replace("BLAS", "CUDA"), {"model": CODER, "machine": EPYC}, "--gpu"),
        (PASTES / "new-bench.csv", {"model": CODER}, "0.00735B parameters"),
        (PASTES / "qwen-commands.txt", {"model": CODER}, "holds no results"),
        (PASTES / "absent.txt", {"model": CODER}, "Cannot read"),
    ],
    ids=range(10),
)
def test_refusals_name_the_next_step_and_store_nothing(local, text, options, message):
    with pytest.raises(InputError, match=message):
        import_results(text, **options)
    assert not list_measurements()


@pytest.mark.parametrize(
    ("printed", "is_this_machine"),
    [
        ('"AMD Ryzen 9 7950X 16-Core Processor",""', True),
        ('"AMD Ryzen 9 5950X 16-Core Processor",""', False),
        ('"Intel(R) Xeon(R) Processor",""', False),
        ('"AMD Ryzen 9 7950X 16-Core Processor","NVIDIA GeForce RTX 3090"', False),
    ],
)
def test_hardware_that_is_plainly_not_this_machines(local, printed, is_this_machine):
    text = (PASTES / "new-bench.csv").read_text().replace('"AMD EPYC",""', printed)
    if is_this_machine:
        imported = import_results(text, model=synthetic_model())
        assert imported.added[0].machine == local[0]
        assert "this machine's" in imported.notes[0]
    else:
        with pytest.raises(InputError, match="not of this machine"):
            import_results(text, model=synthetic_model())


def test_the_installed_engine_counts_only_when_the_text_names_it(local):
    same, unknown = (
        import_results(PASTES / name, model=synthetic_model())
        for name in ("old-bench.md", "new-bench.md")
    )
    assert same.added[0].build == local[1]
    assert unknown.added[0].build == Build()
    assert [fact.option.split()[0] for fact in unknown.missing] == ["--engine", "--"]


def test_a_build_without_gpu_support_used_no_gpu():
    (added,) = import_results(QUANT_TABLES[0], model=CODER, machine=XEON).added
    assert added.settings.devices == ()


REPORT = """# Tuning

- Model: `qwen3-30b-a3b:Q4_K_M`
- Engine: llama.cpp b9222
- CPU: AMD Ryzen 9 7950X
- RAM: `64GB DDR5-6000 2ch`
- GPU: RTX 3090
- GPU: RTX 3060 12GB
- Cores: `16`
- Remote device: `10.0.0.2:50052 RTX 3090 24GB` (assumed: 1GbE)

```sh
llama-server -m model.gguf -c 32768 -ngl 999 --n-cpu-moe 8 -fa on
```

| test | t/s | runs |
| --- | ---: | ---: |
| pp4096 @ d16384 | 1200.50 ± 3.20 | 3 |
| tg384 @ d16384 | 55.10 | 3 |

| test | predicted t/s |
| --- | ---: |
| tg384 @ d0 | 70.0 |

- Model: `gpt-oss-20b:MXFP4`

```sh
llama-server -m other.gguf -c 32768 -ngl 999
```

| test | t/s |
| --- | ---: |
| tg384 @ d16384 | 99.00 |
"""


def test_our_own_report_imports_with_no_options():
    imported = import_results(REPORT)
    first, second = imported.added
    described = describe_machine(
        cpu="Ryzen 9 7950X",
        ram="64GB DDR5-6000 2ch",
        gpus=["RTX 3090", "RTX 3060 12GB"],
        rpc=["10.0.0.2:50052 RTX 3090 24GB"],
    )
    assert {machine_key(m.machine) for m in imported.added} == {machine_key(described)}
    assert (first.model.label, second.model.label) == ("qwen3-30b-a3b:Q4_K_M", "gpt-oss-20b:MXFP4")
    assert [point.tps for point in first.run.points] == [1200.5, 55.1]
    assert (first.settings.context, first.settings.cpu_moe_layers) == (32768, 8)
    assert (first.build.label, imported.missing) == ("llama.cpp b9222", ())


def test_the_command_line(capsys, monkeypatch, tmp_path):
    path = tmp_path / "post.txt"
    path.write_text(f"{EPYC_QUANTS}\n| [red]x\x07 | y |\n", encoding="utf-8")
    options = ["--model", CODER, "--cpu", "EPYC 9554", "--ram", "192GB DDR5-4800 12ch"]
    assert run(["import", str(path), *options, "--", "-ctk", "q8_0"]) == 0
    shown = capsys.readouterr().out
    assert shown.startswith("Imported 25 speeds as 5 measurements. Skipped 1 row.")
    assert max(map(len, shown.split("\n"))) <= 80
    with path.open(encoding="utf-8") as stdin:
        monkeypatch.setattr("sys.stdin", stdin)
        assert run(["import", "-", *options, "--json", "--", "-ctk", "q8_0"]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert (answer["schema"], answer["added"], len(answer["already_stored"])) == (1, [], 5)
    assert answer["skipped"][0]["line"] == 11
    assert "q8_0" in answer["already_stored"][0]["flags"]
