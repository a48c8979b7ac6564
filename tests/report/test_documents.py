import hashlib
import os
import re
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from model_files import three_shards

from llamaplan import render_report
from llamaplan.domain import Comparison, ComparisonRow, ModelInfo
from llamaplan.importing import read_results
from llamaplan.machine import describe_machine, machine_key
from llamaplan.model import load_model
from llamaplan.report.documents.privacy import Redactor
from llamaplan.store import Store
from llamaplan.workflows.plan import plan
from llamaplan.workflows.results import save_result

HOSTILE = "<script>alert(1)<b onclick=x> ![i](u) *a* _b_ | ``` {{7*7}} &amp; \x1b[31m\n# c"


class Page(HTMLParser):
    """What a reader sees, of either format."""

    def __init__(self, text, format):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(text if format == "html" else MarkdownIt().enable("table").render(text))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def comparison_of(planned):
    rows = (
        ComparisonRow(planned.model, "", planned),
        ComparisonRow(planned.model, "ram=16GB", None, problem="It needs 2 GiB more."),
    )
    return Comparison(rows, "request", ("Less RAM does not fit.",))


@pytest.mark.parametrize("format", ["markdown", "html"])
def test_a_tuning_holds_what_it_takes_to_repeat_it(planned, tuning_of, format):
    tuning = tuning_of(planned, stand_in=True)
    page = Page(render_report(tuning, format), format)
    for wanted in (
        *(tuning.verdict, "llama.cpp b9222", "96 GiB DDR5-5600 2ch", "RTX 3060 12GB"),
        *(" ".join(tuning.baseline_command), "--n-cpu-moe", "3 interleaved", "900.00 ± 18.00"),
        *("peak, measured", "11.2", "-ub 4096 --n-cpu-moe 31", "stand-in", "Not measured"),
    ):
        assert wanted in page.text
    assert "-ub 2048 --n-cpu-moe 40" not in page.text  # off the front
    assert page.tags.count("table") == 5
    assert page.tags.count("svg") == (3 if format == "html" else 0)


@pytest.mark.parametrize("format", ["markdown", "html"])
def test_names_stay_text(planned, tuning_of, sweep_of, format):
    hostile = replace(
        planned,
        model=replace(planned.model, label=HOSTILE),
        command=("llama-server", "-a", HOSTILE),
        warnings=(HOSTILE,),
    )
    sweep = sweep_of(hostile, hostile)
    sweep = replace(sweep, series=tuple(replace(one, label=HOSTILE) for one in sweep.series))
    for result in (tuning_of(hostile, verdict=HOSTILE), sweep, comparison_of(hostile), hostile):
        text = render_report(result, format)
        page = Page(text, format)
        assert not {"script", "b", "img", "em", "a", "link"} & set(page.tags)
        assert not {"onclick", "src", "href"} & page.attributes
        assert page.tags.count("h1") == 1 and "\x1b" not in text
        assert HOSTILE.partition("\x1b")[0] in page.text


@pytest.mark.parametrize("format", ["markdown", "html"])
def test_folders_user_names_and_keys_are_left_out(planned, tuning_of, monkeypatch, format):
    monkeypatch.setenv("LOGNAME", "alice")
    monkeypatch.setenv("OTHER_TOKEN", "secret-of-the-shell")
    path = "/mnt/Alice Smith/secret models/a.gguf"
    private = replace(
        planned,
        model=replace(planned.model, path=Path(path)),
        command=(
            *("/home/alice/bin/llama-server", "-m", path, "--api-key", "secret1,secret2"),
            *("-hft", "xyz", "--api-key=secret3", "-mu", "https://bob:secret4@host/a?t=secret5"),
            *("-md", r"C:\Users\Carol Jones\d.gguf", "--slot-save-path", "/Users/dave"),
        ),
        environment=(("HF_TOKEN", "secret6"), ("LD_LIBRARY_PATH", "/home/erin/lib:/secret/lib")),
        warnings=(f"Cannot read {path} as alice, with secret2, secret6 or secret-of-the-shell.",),
    )
    text = render_report(tuning_of(private), format)
    assert not re.findall(r"(?i)secret\w*|xyz|alice|smith|bob|carol|jones|dave|erin\b", text)
    assert "llama-server -m a.gguf --api-key REDACTED" in text


def test_a_relative_folder_is_left_out_and_a_route_is_kept(planned):
    flags = ("--api-prefix", "/v1/llm", "--chat-template-file", "clients/acme/x.jinja")
    redacted = Redactor(planned).redacted(replace(planned, command=flags))
    assert redacted.command == ("--api-prefix", "/v1/llm", "--chat-template-file", "x.jinja")


def test_a_baseline_is_shown_with_its_own_variables(planned, tuning_of):
    winner = replace(planned, environment=(("GGML_WINNER", "1"),))
    own = (("GGML_BASELINE", "1"), ("HF_TOKEN", "secret"))
    tuning = tuning_of(winner, baseline_command=winner.command, baseline_environment=own)
    text = render_report(tuning, "markdown")
    assert (text.count("GGML_WINNER=1"), text.count("GGML_BASELINE=1")) == (1, 1)
    assert "secret" not in text


def test_ordinary_text_is_not_taken_for_a_path(planned):
    text = r"40 t/s at 9 GB/s, f16/q8_0, owner/repo:Q4, https://host/a/b, -ot blk\.(1|2)\.ffn=CPU"
    assert Redactor(planned).text(text) == text


def test_the_file_is_hashed_once_and_changes_are_told(planned, tiny_file):
    path = tiny_file()
    result, updates = replace(planned, model=ModelInfo.of(load_model(path))), []
    checksum = hashlib.sha256(path.read_bytes()).hexdigest()
    assert "not computed" in render_report(result, hashing=False)
    for _ in range(2):
        text = render_report(result, progress=updates.append)
        assert f"`tiny.gguf` ({path.stat().st_size:,} bytes)\n- SHA-256: `{checksum}`" in text
    assert [update.done for update in updates] == [1.0]
    path.write_bytes(path.read_bytes()[:-1] + b"x")
    os.utime(path, (1, 1))
    assert hashlib.sha256(path.read_bytes()).hexdigest() in render_report(result)
    tiny_file(blocks=3)
    assert "changed size" in render_report(result)
    path.unlink()
    assert "is gone" in render_report(result)
    assert "none on this machine" in render_report(planned)


def test_every_shard_is_hashed(planned, tmp_path):
    shards = three_shards("big")
    for name, data in shards.items():
        (tmp_path / name).write_bytes(data)
    text = render_report(replace(planned, model=ModelInfo.of(load_model(tmp_path / name))))
    for name, data in shards.items():
        assert (
            f"`{name}` ({len(data):,} bytes)\n- SHA-256: `{hashlib.sha256(data).hexdigest()}`"
            in text
        )


def test_import_reads_a_tuning_and_a_sweep_back(cli, planned, tuning_of, sweep_of, tmp_path):
    other = plan("gpt-oss-20b:MXFP4", machine=planned.machine, engine=planned.build)
    tuning, sweep = tuning_of(planned), sweep_of(planned, other)
    expected = [(planned.model.label, [row.baseline for row in tuning.rows])]
    expected += [(planned.model.label, [row.tuned for row in tuning.rows])]
    expected += [(series.model.label, series.points) for series in sweep.series]
    for result in (tuning, sweep):
        assert cli("report", save_result(result).id, "-o", tmp_path / "post.md")[0] == 0
        reading = read_results((tmp_path / "post.md").read_text("utf-8"))
        assert not reading.skipped and not reading.notes
        assert cli("import", tmp_path / "post.md")[0] == 0

    def figures(label, points):
        return label, [(p.probe, round(p.tps, 2), round(p.sd_tps, 2)) for p in points]

    stored = [measurement for measurement, _ in reversed(Store().measurements())]
    assert [figures(m.model.label, m.run.points) for m in stored] == [figures(*e) for e in expected]
    assert [m.settings for m in stored[1:]] == [
        replace(result.settings, extra=("--no-mmproj",)) for result in (planned, planned, other)
    ]
    assert {(machine_key(m.machine), m.build.label) for m in stored} == {
        (machine_key(planned.machine), planned.build.label)
    }


@pytest.mark.parametrize(
    "parts",
    [
        {"cpu": "2x EPYC 9554", "ram": "768GB", "gpus": ["2x RTX 3090", "RX 7900 XTX vulkan"]},
        {"cpu": "M2 Ultra", "ram": "192GB"},
        {"cpu": "EPYC Milan", "cores": 7, "ram": "23.5GB 100GB/s"},
        {"gpus": ["MyCard 24GB 900GB/s 80TFLOPS pcie 3.0 x4"]},
    ],
)
def test_hardware_comes_back_with_its_assumptions_unstated(planned, sweep_of, parts):
    machine = describe_machine(**parts)
    listed = (
        read_results(render_report(sweep_of(replace(planned, machine=machine)))).series[0].hardware
    )
    again = describe_machine(
        cpu=listed.cpu or None, ram=listed.ram or None, gpus=listed.gpus, cores=listed.cores
    )
    assert machine_key(again) == machine_key(machine)
    assert set(machine.assumed) <= set(again.assumed)


def test_predictions_are_labelled_and_never_read_as_measurements(planned):
    for result in (planned, comparison_of(planned)):
        text = render_report(result)
        assert "| predicted |" in text and not read_results(text).series


def test_the_command_takes_the_latest_and_the_format_of_the_file(cli, planned, sweep_of, tmp_path):
    assert "llamaplan tune" in cli("report")[2]
    sweep = sweep_of(planned)
    failed = replace(sweep.series[0], points=(), outcome="out_of_memory", message="No room.")
    save_result(replace(sweep, series=(failed,)))
    plan_id = save_result(planned).id
    assert "Failed (out of memory). No room." in cli("report")[1]
    assert cli("report", plan_id, "--json")[1]["text"].startswith("# Prediction")
    assert cli("report", "-o", tmp_path / "a.HTML")[0] == 0
    assert (tmp_path / "a.HTML").read_text("utf-8").startswith("<!doctype html>")
