"""The docs' examples are run. Those that need the reader's own files or a long measurement are
checked as far as their options."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

from docs import worked_example
from llamaplan import Workload, predict
from llamaplan.cli.app import build_app, run
from llamaplan.engine.process import MAX_OUTPUT_BYTES
from llamaplan.engine.transcript import MAX_LOGS_BYTES
from llamaplan.model.quality import board_for, estimated_kld
from llamaplan.planning.merit import KLD_PER_DOUBLING, USABLE_TG_TPS
from llamaplan.planning.task import DEFAULT_MARGIN_MIB
from llamaplan.web.guard import MAX_BODY_BYTES
from llamaplan.web.question import MAX_PASTE_CHARACTERS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REFERENCE = runpy.run_path(str(Path(__file__).with_name("command_reference.py")))
RUNNABLE = ("recommend", "plan", "predict", "compare", "convert", "import", "history", "machine")


def examples(page):
    text = page.read_text("utf-8").replace("\\\n", " ")
    blocks = re.findall(r"^```\w*\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    blocks += re.findall(r"^    (llamaplan .*)", text, re.MULTILINE)
    command = r'(?:^|\$ |&& )(?:\.venv/bin/)?llamaplan ((?:"[^"]*"|[^<>&|\n])*)'
    found = re.findall(command, "\n".join(blocks), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in found]


def needs_the_readers_own(words):
    text = " ".join(words)
    files = r"\.gguf(?! -)|^\w+ \w+\.gguf|^import - |\$\(|~/|\.(md|txt|log)\b|studio\.toml"
    return bool(re.search(files + "|[0-9a-f]{8}", text)) and "tests/" not in text


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "tests" / "data" / "pastes", tmp_path / "tests" / "data" / "pastes")
    monkeypatch.chdir(tmp_path)
    for words in examples(page):
        own = words[: words.index("--")] if "--" in words else words
        build_app().parse_args(own, exit_on_error=False, print_error=False)
        if words[0] in RUNNABLE and not needs_the_readers_own(words):
            # The machine that runs the tests may be too small for an example.
            assert run(words) in ((0,) if "--ram" in words else (0, 3)), words
    text = page.read_text("utf-8")
    for target in re.findall(r"\]\((?!http)([^)#]+)|(?:src|srcset)=\"([^\"]+)", text):
        assert (page.parent / "".join(target)).exists(), target


@pytest.mark.parametrize("index", [0, 1])
def test_the_readmes_terminal_output_is_real(capsys, index):
    readme = ROOT / "README.md"
    assert run([*examples(readme)[index], "--shell", "sh"]) == 0
    printed = capsys.readouterr().out.splitlines()
    shown = re.findall(r"```text\n(.*?)```", readme.read_text("utf-8"), re.DOTALL)[index]
    assert [line for line in shown.splitlines() if line not in printed] == []


def test_the_worked_example_is_current_and_adds_up_to_the_prediction():
    assert worked_example.table() in (ROOT / "docs" / "cost-model.md").read_text("utf-8")
    workload = Workload(prompt_tokens=1, output_tokens=1, depths=(worked_example.DEPTH,))
    found = predict(
        worked_example.MODEL,
        worked_example.FLAGS,
        machine=worked_example.MACHINE,
        workload=workload,
    )
    total_ms = sum(ms for _, _, ms in worked_example.terms())
    assert found.speed[-1].tg.tps == pytest.approx(1000 / total_ms, rel=0.005)


def test_the_help_describes_every_command_and_an_unknown_one_lists_them(capsys):
    app = build_app()
    names = [name for name in app if not name.startswith("-")]
    assert run(["--help"]) == 0
    printed = capsys.readouterr().out
    for name in names:
        assert re.search(rf"\b{name} +{app[name].help.split()[0]}", printed), name
    assert run(["recomend"]) == 2
    refusal = " ".join(capsys.readouterr().err.split())
    assert "Did you mean recommend?" in refusal and ", ".join(names) in refusal


def test_the_library_example_runs(capsys):
    (code,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs" / "library.md").read_text(), re.DOTALL
    )
    exec(code, {})
    assert "x as fast: llama-server -hf" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("page", "phrase"),
    [
        ("plan.md", f"**Margins** are {DEFAULT_MARGIN_MIB} MiB"),
        ("recommend.md", f"**Usable** is {USABLE_TG_TPS:g} t/s"),
        (
            "recommend.md",
            f"quality + {KLD_PER_DOUBLING * board_for(None).points_per_kld:g} for each halving",
        ),
        ("recommend.md", f"rating - {board_for(None).points_per_kld} × KLD"),
        ("recommend.md", f"({board_for('coding').points_per_kld} × KLD on the WebDev"),
        ("recommend.md", f"3 bits {board_for(None).points_per_kld * estimated_kld(3):.0f} and"),
        ("ui.md", f"{MAX_PASTE_CHARACTERS:,}, and the body {MAX_BODY_BYTES // 2**20} MiB"),
        ("share.md", f"leaving under {DEFAULT_MARGIN_MIB // 2} MiB spare"),
        ("architecture.md", f"{MAX_OUTPUT_BYTES // 2**20} MiB, after which it is stopped"),
        ("architecture.md", f"{MAX_LOGS_BYTES // 2**20} MiB in all"),
    ],
)
def test_the_docs_figures_are_the_codes(page, phrase):
    assert phrase in (ROOT / "docs" / page).read_text("utf-8")


def test_the_command_reference_is_up_to_date():
    assert REFERENCE["PAGE"].read_text("utf-8") == REFERENCE["reference"]()


def test_every_command_has_an_example_in_its_help(capsys):
    for name in (name for name in build_app() if not name.startswith("-")):
        assert run([name, "--help"]) == 0
        assert re.search(rf"(?<!Usage: )llamaplan {name}", capsys.readouterr().out), name
