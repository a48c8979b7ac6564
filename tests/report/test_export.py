"""The command, merging into people's files, and the real server started from what it writes."""

import os
from dataclasses import replace

import pytest
from ruamel.yaml import YAML

from llamaplan.domain import InputError, Workload
from llamaplan.engine.server import ask, free_port
from llamaplan.workflows.export import export, export_to
from llamaplan.workflows.plan import plan
from llamaplan.workflows.results import save_result

SWAP = """\
# My models
healthCheckTimeout: 15  # seconds
macros:
    server: "/bin/llama-server --port ${PORT}"

models:
    # the small one
    'small':
        cmd: ${server} -m café.gguf   # fast
    coder:
        ttl: 300  # five minutes
        proxy: http://127.0.0.1:9001
        cmd: |
            old-server
            -c 512
        # the second card
        env:
        - CUDA_VISIBLE_DEVICES=1
        - GGML_OP_OFFLOAD_MIN_BATCH=8
        aliases: [gpt-4]

# Loaded together
groups:
    pair: {members: [small, coder]}
"""
PRESETS = """\
version = 1
; shared
[*]
jinja = true

[coder]  ; mine
model = /old.gguf
ctx-size = 512 ; was too small
LLAMA_ARG_N_CPU_MOE = 4
temp = 0.7

# the small one
[small]
m = /café.gguf
"""
SAVED_AS = {
    "plain": lambda text: text.encode(),
    "bom and crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "no last newline": lambda text: text.rstrip().encode(),
}


def load(text):
    return YAML(typ="safe").load(text)


def removed_lines(before, after):
    return [line.strip() for line in before.splitlines() if line not in after.splitlines()]


def test_a_new_entry_leaves_the_other_lines_alone(planned):
    text = export(planned, "llama-swap", name="new", existing=SWAP)
    assert removed_lines(SWAP, text) == ["healthCheckTimeout: 15  # seconds"]
    assert "healthCheckTimeout: 360  # seconds" in text  # 18.6 GB at 100 MB/s, and two minutes
    assert "    # the small one\n    'small':" in text
    assert load(text)["models"]["new"]["cmd"].endswith("--port ${PORT}\n")


def test_an_old_entry_keeps_what_is_the_users_own(planned):
    text = export(planned, "llama-swap", name="coder", existing=SWAP.replace(": 15", ": 900"))
    config = load(text)
    coder = config["models"]["coder"]
    assert "old-server" not in text and planned.command[2] in coder.pop("cmd")
    assert coder == {
        "ttl": 300,
        "proxy": "http://127.0.0.1:${PORT}",
        "env": ["CUDA_VISIBLE_DEVICES=1"],
        "aliases": ["gpt-4"],
    }
    assert config["healthCheckTimeout"] == 900 and text.count("#") == SWAP.count("#")


@pytest.mark.parametrize(
    "existing",
    [
        "# nothing yet\n",
        "---\nstartPort: 1\n",
        "models:\n",
        "models: {}\n",
        "models: {a: {cmd: x}}\n",
        '{"models": {"a": {"cmd": "x"}}}',
        "models:\n  a: &base\n    cmd: x\n  m:\n    <<: *base\n",
        "models:\n  a: &base\n    cmd: x\n  m: *base\n",
    ],
)
def test_other_shapes_of_yaml_are_merged_into(planned, existing):
    models = load(export(planned, "llama-swap", name="m", existing=existing))["models"]
    assert "${PORT}" in models.pop("m")["cmd"]
    assert models == ({"a": {"cmd": "x"}} if "cmd" in existing else {})


def test_a_preset_section_is_replaced_but_for_the_users_own_keys(planned):
    text = export(planned, "preset", name="coder", existing=PRESETS)
    assert removed_lines(PRESETS, text) == [
        "model = /old.gguf",
        "ctx-size = 512 ; was too small",
        "LLAMA_ARG_N_CPU_MOE = 4",
    ]
    assert text.index("[coder]") < text.index("\nc = 32768\n") < text.index("; was too small")
    assert export(planned, "preset", name="new", existing=PRESETS).startswith(PRESETS + "\n[new]\n")


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize(("file", "before"), [("a.yaml", SWAP), ("a.ini", PRESETS)], ids="yi")
def test_merging_takes_any_encoding_and_can_be_repeated(planned, tmp_path, file, before, saved_as):
    path = tmp_path / file
    path.write_bytes(SAVED_AS[saved_as](before))
    first = export_to(path, planned, name="coder")
    expected = export(
        planned, "preset" if "ini" in file else "llama-swap", name="coder", existing=before
    )
    assert first.replace("\r\n", "\n") == expected and ("\r\n" in first) == ("crlf" in saved_as)
    # The server reads a preset only as plain UTF-8.
    is_kept = "yaml" in file and saved_as in ("bom and crlf", "utf-16")
    assert path.read_bytes() == (SAVED_AS[saved_as](expected) if is_kept else first.encode())
    assert export_to(path, planned, name="coder") == first


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("a.yaml", "models:\n  a: [1\n", "not YAML on line 3"),
        ("a.yaml", "models:\n  a: {}\n  a: {}\n", "duplicate key"),
        ("a.yaml", "- a list\n", "no llama-swap file"),
        ("a.yaml", "[" * 5000, "nest over 50 deep"),
        ("a.yaml", "models:\n  m: &m\n    cmd: x\n  b:\n    <<: *m\n", "anchor"),
        ("a.ini", "[a]\n  c = 1\n", "line 2"),
        ("a.ini", SWAP, "line 2"),
    ],
    ids=range(7),
)
def test_a_file_that_cannot_be_merged_into_is_left_alone(planned, tmp_path, file, content, cause):
    path = tmp_path / file
    path.write_text(content, "utf-8")
    with pytest.raises(InputError, match=cause):
        export_to(path, planned, name="m")
    assert path.read_text("utf-8") == content


def test_the_command_takes_the_latest_plan_or_tuning(cli, planned, tuning_of, sweep_of):
    assert "llamaplan plan" in cli("export")[2]
    first = save_result(planned)
    tuning = save_result(tuning_of(replace(planned, command=("tuned",)), verified=False))
    sweep = save_result(sweep_of(planned))
    status, out, err = cli("export")
    assert status == 0 and f"tuning {tuning.id}\nexec tuned" in out and "not verified" in err
    assert (
        "ExecStart=/usr/bin/env llama-server"
        in cli("export", first.id, "--format=systemd", "--json")[1]["text"]
    )
    assert cli("export", sweep.id)[0] == 2


def tiny_plan(path, engine_folder):
    flags = ["-t", "1", "-ot", r"blk\.(0|1)\.attn_.*=CPU", "--n-cpu-moe", "1", "--no-repack"]
    return save_result(plan(path, flags, engine=engine_folder, workload=Workload(context=768)))


def test_the_server_answers_from_the_shell_script(cli, engine_folder, tiny_file, answering):
    model = tiny_file('it\'s "é" $HOME 5% #1; a\\b\nc/tiny.gguf')
    tiny_plan(model, engine_folder)
    script, port = model.parent / "start.sh", free_port()
    assert cli("export", "-o", script)[0] == 0 and os.access(script, os.X_OK)
    with answering([script, "--port", str(port)], port):
        served = ask(port, "/props")
    assert served["model_path"] == str(model)
    assert served["default_generation_settings"]["n_ctx"] == 768


def test_the_router_answers_from_the_preset(cli, engine_folder, tiny_file, answering, tmp_path):
    model = tiny_file('it\'s "é" $HOME 5% [a]=\\b/tiny.gguf')
    tiny_plan(model, engine_folder)
    presets, port = tmp_path / "models.ini", free_port()
    presets.write_bytes(SAVED_AS["bom and crlf"](PRESETS))
    assert cli("export", "--name", "coder", "-o", presets)[0] == 0
    router = [engine_folder / "llama-server", "--models-preset", presets, "--port", str(port)]
    with answering(router, port, model="coder"):
        served = ask(port, "/props?model=coder")
    assert served["model_path"] == str(model)
    assert served["default_generation_settings"]["n_ctx"] == 768


@pytest.mark.parametrize("name", ["a.toml", "a.json", "run.txt", "Dockerfile"])
def test_a_name_of_a_form_that_is_not_written_is_refused(planned, tmp_path, name):
    with pytest.raises(InputError, match="writes no file of the kind"):
        export_to(tmp_path / name, planned)
    assert not (tmp_path / name).exists()
    assert export_to(tmp_path / name, planned, "shell").startswith("#!/bin/sh")


def test_a_service_listens_where_its_own_ports_lead(planned):
    existing = "services:\n  m:\n    ports: ['9000:8081']\n"
    service = load(export(planned, "compose", name="m", existing=existing))["services"]["m"]
    assert (service["ports"], service["command"][-2:]) == (["9000:8081"], ["--port", "8081"])


def test_a_compose_file_is_never_taken_for_llama_swaps(planned, tmp_path):
    assert "services" in load(export_to(tmp_path / "docker-compose.yml", planned))
    assert "- 'off'" in (tmp_path / "docker-compose.yml").read_text()  # or YAML 1.1 reads false
    (tmp_path / "docker-compose.yml").rename(tmp_path / "stack.yml")
    with pytest.raises(InputError, match="no llama-swap file"):
        export_to(tmp_path / "stack.yml", planned)


@pytest.mark.parametrize(
    ("file", "before"),
    [
        ("a.ini", "[a]\r\nmodel = /модели/a.gguf\n; é\r\n".encode("cp1251", "replace")),
        ("a.yaml", "healthCheckTimeout: 900\r\n# é\nmodels:\n  a: {cmd: x}\n".encode("utf-16")),
        ("compose.yml", "# é\r\nservices:\n  ui:\n    image: x\n".encode("utf-8-sig")),
    ],
    ids=["cp1251", "utf-16", "bom"],
)
def test_a_merge_leaves_every_other_byte_as_it_was(planned, tmp_path, file, before):
    (tmp_path / file).write_bytes(before)
    export_to(tmp_path / file, planned, name="new")
    after = iter((tmp_path / file).read_bytes())
    assert all(byte in after for byte in before) and (tmp_path / file).read_bytes() != before
    assert (tmp_path / file).read_bytes()[:12] == before[:12]


@pytest.mark.parametrize(
    ("format", "existing", "named"),
    [
        (
            "llama-swap",
            "models:\n  m:\n    env: [CUDA_VISIBLE_DEVICES=1, LLAMA_ARG_N_CPU_MOE=30, TZ=UTC]\n",
            ": CUDA_VISIBLE_DEVICES=1, LLAMA_ARG_N_CPU_MOE=30.",
        ),
        ("preset", "[*]\nctx-size = 1\nn-cpu-moe = 30\ntemp = 1\n", ": n-cpu-moe = 30."),
        (
            "compose",
            "services:\n  m:\n    entrypoint: x\n    environment: [GGML_A=1, TZ=UTC]\n",
            ": GGML_A=1, entrypoint.",
        ),
    ],
    ids=range(3),
)
def test_a_merge_warns_of_what_would_override_the_plan(planned, format, existing, named):
    for text, count in ((existing, 1), ("", 0)):
        updates = []
        export(planned, format, name="m", existing=text, progress=updates.append)
        found = [update.text for update in updates if update.text.code == "plan_overridden"]
        assert len(found) == count and all(named in warning for warning in found)
