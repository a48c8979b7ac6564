"""Words arrive intact, as judged by each format's own reader where it is installed."""

import os
import re
import shlex
import shutil
import subprocess
from dataclasses import replace

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from marks import needs_posix
from ruamel.yaml import YAML

from llamaplan.domain import Build, InputError
from llamaplan.workflows.export import export, export_to

AWKWARD = [
    *(r"blk\.(1|2[0-9])\.ffn_.*_exps=CPU", '/my models/it\'s "é" 100%.gguf', "$HOME ${PORT} $(id)"),
    *("a;b #c", ";", "%h %%", "back\\", "a b\\", "`tick` ‘smart’", "*", "~", "", "-x.y:z"),
]
texts = st.text(st.sampled_from(" \t\n\r'\"\\$%#;`{}()*~!&|=-éあa") | st.characters(codec="utf-8"))
words = texts.filter(lambda word: "\0" not in word)
seeded = settings(max_examples=40, deadline=None, derandomize=True, database=None)
# Prints a variable and its arguments.
ECHO = ("/bin/sh", "-c", 'printf "%s\\0" "$SAMPLE" "$@"', "sh")


def running(planned, *command, **variables):
    return replace(planned, command=command, environment=tuple(variables.items()))


def is_no_address(word):
    return word.partition("=")[0] not in ("--host", "--port")


def echoed(command):
    return subprocess.run(command, capture_output=True, check=True).stdout.decode().split("\0")[:-1]


@needs_posix
@seeded
@given(arguments=st.lists(words, max_size=5), value=words, label=words)
@example(arguments=AWKWARD, value="a\nb 'c' $d", label="x\nexit 1")
def test_a_real_shell_gets_every_word(planned, arguments, value, label):
    result = running(planned, *ECHO, *arguments, SAMPLE=value)
    script = export(replace(result, model=replace(result.model, label=label)), "shell")
    assert echoed(["sh", "-c", script, "sh", "own word"]) == [value, *arguments, "own word"]


def test_a_real_powershell_gets_every_word(powershell, planned, tmp_path):
    arguments, path = [*AWKWARD, "two\nlines"], tmp_path / "start.ps1"
    export_to(path, running(planned, *ECHO, *arguments, SAMPLE="it's $x"))
    command = ["pwsh", "-NoProfile", "-File", path, "own word"]
    assert echoed(command) == ["it's $x", *arguments, "own word"]


def test_powershell_is_guarded_against_its_older_versions(planned, tmp_path):
    assert "#Requires" not in export(planned, "powershell")
    export_to(tmp_path / "a.ps1", running(planned, "server", "-m", 'é"'))
    assert (tmp_path / "a.ps1").read_bytes().startswith(b"\xef\xbb\xbf#Requires -Version 7.3\n")


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="no systemd")
def test_systemd_reads_every_word(planned, tmp_path):
    arguments, path = [*AWKWARD, "two\nlines"], tmp_path / "model.service"
    export_to(path, running(planned, "/bin/sh", *arguments, SAMPLE='a "b" $c 5% \\'), name="a%b\\")
    dump = subprocess.run(
        ["systemd-analyze", "verify", "--man=no", path],
        env=os.environ | {"SYSTEMD_LOG_LEVEL": "debug"},
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    assert 'Environment: SAMPLE=a "b" $c 5% \\\n' in dump
    line = re.search("Command Line: (.*)", dump)[1]
    # It prints words in double quotes with C escapes, and turns $$ into $ only when it runs them.
    printed = re.findall(r'"((?:[^"\\]|\\.)*)"|(\S+)', line)
    read = [re.sub(r"\\(.)", lambda m: m[1].replace("n", "\n"), q or bare) for q, bare in printed]
    assert read == ["/bin/sh", *(word.replace("$", "$$") for word in arguments)]


def test_llama_swap_chooses_the_address_itself(planned):
    served = running(planned, "server", "--host", "0.0.0.0", "--jinja", "--port=9000")
    command = YAML(typ="safe").load(export(served, "llama-swap", name="m"))["models"]["m"]["cmd"]
    assert shlex.split(command) == ["server", "--jinja", "--port", "${PORT}"]


@seeded
@given(arguments=st.lists(words.filter(is_no_address), max_size=5))
@example(arguments=AWKWARD)
def test_llama_swap_gets_every_word_or_refuses(planned, arguments):
    try:
        text = export(running(planned, "server", *arguments), "llama-swap", name="m")
    except InputError as error:
        assert "control character" in str(error) and not "".join(arguments).isprintable()
        return
    command = YAML(typ="safe").load(text)["models"]["m"]["cmd"]
    assert command.count("${") == 1
    assert not any(re.match(r"\s*#|.*\\\s*$", line) for line in command.split("\n"))
    assert shlex.split(command) == ["server", *arguments, "--port", "${PORT}"]


def test_llama_swap_on_windows_gets_double_quotes(planned):
    planned = replace(planned, machine=replace(planned.machine, os="windows"))
    text = export(running(planned, "server.exe", "-m", r"C:\my models\a.gguf"), "llama-swap")
    assert r'server.exe -m "C:\my models\a.gguf" --port ${PORT}' in text


@pytest.mark.parametrize(
    ("format", "changes", "cause"),
    [
        ("preset", {"command": ("s", "-m", "a;b.gguf")}, "start a comment"),
        ("preset", {"command": ("s", "-m", "a#b.gguf")}, "start a comment"),
        ("preset", {"command": ("s", "-m", "a\nb")}, "one line"),
        ("preset", {"command": ("s", "-m", "a ")}, "spaces around"),
        ("preset", {"command": ("s", "--lora-scaled", "a", "0.5")}, "one value"),
        ("preset", {"command": ("s", "--temp", "1", "--temp", "2")}, "twice"),
        ("preset", {"environment": (("CUDA_VISIBLE_DEVICES", "1"),)}, "CUDA_VISIBLE_DEVICES"),
        ("preset", {"build": Build("ik_llama.cpp", "ik")}, "reads no presets"),
        ("llama-swap", {"environment": (("A", "${B}"),)}, "macro"),
        ("systemd", {"command": ("/it's/server",)}, "quote"),
        ("powershell", {"command": ("s", "--%")}, "signal"),
        ("shell", {"command": ("s", "-m", "caf\udce9")}, "UTF-8"),
        ("shell", {"environment": (("A;B", "1"),)}, "no name for a variable"),
        ("toml", {}, "no format"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(planned, format, changes, cause):
    with pytest.raises(InputError, match=cause):
        export(replace(planned, **changes), format)


def test_a_preset_keeps_the_order_of_placement_rules(planned):
    flags = ("-ot", "a=CUDA0", "--n-cpu-moe", "3", "-ot", "b=CPU", "--no-mmap", "-cram", "-1")
    updates = []
    text = export(
        running(planned, "s", *flags, "--api-key", "k"), "preset", progress=updates.append
    )
    assert text.splitlines()[2:] == [
        r"ot = a=CUDA0,blk\.[0-2]\.ffn_(up|down|gate|gate_up)_(ch|)exps=CPU,b=CPU",
        "no-mmap = true",
        "cram = -1",
    ]
    assert "router's own command sets them: --api-key" in updates[-1].text
