"""Engines that cannot load a model, and levers that a file or an engine lacks."""

import pytest
from layouts import machine_with

import llamaplan
from llamaplan.dialects.support import first_builds
from llamaplan.engine import probe_build
from llamaplan.engine.architectures import has_architecture
from llamaplan.model.catalogue.entries import all_entries

MACHINE = machine_with("RTX 3090", ram="256GB")
MTP = ["--spec-type", "draft-mtp"]


def warning(result, code):
    return next((text for text in result.warnings if text.code == code), None)


def test_every_entry_has_a_first_build():
    for entry in all_entries():
        assert first_builds(entry.plan.architecture, entry.plan.metadata.values)["llama.cpp"]


@pytest.mark.parametrize(
    ("model", "engine", "words"),
    [
        ("deepseek-v4-flash", "llama.cpp@9839", ["b9840", "llamaplan engine install"]),
        ("deepseek-v4-flash", "llama.cpp@9840", None),
        ("nemotron-3-nano", "llama.cpp@10309", None),
        ("nemotron-3.5-lightning", "llama.cpp@10309", ["b10344"]),  # for its MTP block
        ("nemotron-3-nano", "ik_llama.cpp", ["--engine llama.cpp"]),
        ("minimax-m3", "ik_llama.cpp", ["--engine llama.cpp"]),  # for its indexer
        ("inkling-2-mini", "llama.cpp@12599", ["b12600"]),
        ("inkling-2-mini", "llama.cpp", None),
    ],
)
def test_a_plan_says_when_its_engine_cannot_load_the_model(model, engine, words):
    said = warning(llamaplan.plan(model, machine=MACHINE, engine=engine), "engine_cannot_load")
    assert all(word in said for word in words) if words else said is None


def test_an_installed_engine_is_asked_itself(engine_folder, monkeypatch):
    build = probe_build(engine_folder)
    assert (has_architecture(build, "gemma4"), has_architecture(build, "laguna")) == (True, False)
    with pytest.raises(llamaplan.InputError, match=r"b10087.*engine install"):
        llamaplan.rehearse("laguna-xs-2.1", engine=engine_folder)
    monkeypatch.setattr("llamaplan.workflows.support.setups.installed_build", lambda: build)
    found = llamaplan.plan("qwen3.5-0.8b")
    assert found.build == build
    found = llamaplan.predict("laguna-xs-2.1")
    assert found.build.folder is None
    assert "b9222 cannot load" in warning(found, "engine_passed_over")


@pytest.mark.parametrize("model", ["qwen3.8-flash-next", "glm-5.3-flash", "inkling-2-mini"])
def test_what_no_engine_has_checked_says_so(model):
    said = warning(llamaplan.plan(model, machine=MACHINE), "architecture_unchecked")
    assert "unchecked against an engine" in said


@pytest.mark.parametrize(
    ("model", "engine", "code", "words"),
    [
        ("qwen3-32b", "llama.cpp", "no_mtp_block", "Name a GGUF that has one"),
        ("deepseek-v4-flash-0731", "llama.cpp", "no_mtp_block", "Name a GGUF that has one"),
        ("deepseek-v4-flash", "llama.cpp", "no_mtp_block", "mtp-DeepSeek-V4-Flash-MXFP4.gguf"),
        ("gemma-4-31b", "ik_llama.cpp", "no_mtp_block", "mtp-gemma-4-31B-it.gguf"),
        ("glm-4.5-air", "llama.cpp@10309", "no_mtp_drafting", "ik_llama.cpp b4216"),
    ],
)
def test_a_plan_leaves_off_a_lever_that_is_lacking(model, engine, code, words):
    found = llamaplan.plan(model, MTP, machine=MACHINE, engine=engine)
    assert "--spec-type" not in found.command
    assert words in warning(found, code)


def test_other_kinds_of_draft_stay():
    flags = ["--spec-type", "ngram-mod,draft-mtp"]
    command = llamaplan.plan("qwen3-32b", flags, machine=MACHINE).command
    assert command[command.index("--spec-type") + 1] == "ngram-mod"


@pytest.mark.parametrize(
    ("model", "more_gib"), [("qwen3.8-27b", 0.3), ("qwen3.6-27b", 0.3), ("gemma-4-26b-a4b", 0.43)]
)
def test_mtp_is_found_in_the_file_in_another_release_or_beside_it(model, more_gib):
    asked = {"machine": MACHINE, "workload": llamaplan.Workload(speculate="off")}
    plain, drafting = (llamaplan.plan(model, flags, **asked) for flags in ([], MTP))
    more_mib = sum(r.weights_mib for r in drafting.memory) - sum(
        r.weights_mib for r in plain.memory
    )
    assert "draft-mtp" in drafting.command
    assert more_mib / 1024 == pytest.approx(more_gib, abs=0.1)


def test_no_engine_is_refused_on_a_guess_at_a_tables_type():
    model = llamaplan.load_model("deepseek-v4.1-flash:UD-Q4_K_XL")
    assert "f8_e4m3" in {tensor.type_name for tensor in model.tensors}
    assert not warning(llamaplan.predict(model, machine=MACHINE, engine="ik"), "engine_cannot_load")


@pytest.mark.parametrize("folder", ["/nowhere/", "D:\\nowhere\\"])
def test_a_commands_file_that_is_elsewhere_is_taken_from_the_catalogue(folder):
    path = f"{folder}Qwen3-30B-A3B-Q8_0.gguf"
    result = llamaplan.predict(command=f'llama-server -m "{path}" -c 8192', machine=MACHINE)
    assert result.model.label == "qwen3-30b-a3b:Q8_0"
    assert warning(result, "no_file_of_that_name")
    assert result.command[1:3] == ("-m", path)
