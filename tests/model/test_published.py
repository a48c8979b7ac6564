"""The files that the catalogue offers, and the commands that fetch them."""

import re
from fnmatch import fnmatchcase

import pytest
from fakes.hub import serving
from layouts import machine_with
from model_files import gguf, model_values

import llamaplan
from llamaplan.model import catalogue_names, download_command, list_quants, load_model
from llamaplan.model.catalogue.entries import all_entries, own_entry
from llamaplan.model.gguf.file_names import shard_pattern

BIG = machine_with("RTX 3090", ram="2TB")
# The makers' counts in billions. Left out: those that an encoder of images or sound adds much to.
MAKERS = {
    "deepseek-v3.2": 671,
    "deepseek-v4-flash": 284,
    "deepseek-v4.1-flash": 552 + 197,
    "gemma-4-12b": 11.95,
    "gemma-4-26b-a4b": 25.2,
    "gemma-4-31b": 30.7,
    "glm-5.2": 753,
    "glm-5.3-flash": 320,
    "hy3": 295,
    "inkling-2-mini": 26.4,
    "kimi-k2.7-code": 1026,
    "kimi-k3": 2800,
    "laguna-s-2.1": 118,
    "laguna-xs-2.1": 33,
    "ling-3.0-flash": 124,
    "llama-4-scout": 109,
    "mimo-v2.5": 310,
    "minimax-m3": 428,
    "mistral-small-4-119b": 119,
    "nemotron-3-super-120b-a12b": 120.6,
    "nemotron-3.5-lightning-30b-a3b": 31.6,
    "qwen3.5-397b-a17b": 397,
    "qwen3.5-9b": 9,
    "qwen3.6-27b": 27,
    "qwen3.8-27b": 27,
    "qwen3.8-flash-next": 125 + 51,
    "step-3.7-flash": 198,
}


def test_parameters_are_the_makers():
    listed = {model.name: model for model in llamaplan.models().models}
    for name, billions in MAKERS.items():
        assert listed[name].parameters / 1e9 == pytest.approx(billions, rel=0.02), name
    # A lookup table is no active weight.
    assert listed["qwen3.8-flash-next"].active_parameters < 8e9
    assert listed["gemma-4-26b-a4b"].active_parameters / 1e9 == pytest.approx(3.8, abs=0.05)


@pytest.mark.parametrize("name", catalogue_names())
def test_the_smallest_and_the_largest_file_have_their_published_size(name):
    """benchmarks/catalogue.py checks them all."""
    entry = own_entry(name)
    downloads = list(entry.downloads.values())
    header_bytes = 45 * entry.plan.vocab_size
    for download in downloads[:1] + downloads[-1:]:
        model = load_model(f"{name}:{download.quant}")
        assert model.hf_ref == f"{download.repo}:{download.quant}"
        assert model.size_bytes + header_bytes == pytest.approx(
            download.size_bytes, rel=0.01, abs=download.rounding_bytes + header_bytes / 4
        )


def test_every_default_is_published_where_anything_is():
    assert all(e.default_quant in e.downloads for e in all_entries() if e.downloads)


def test_only_published_quants_are_offered_and_others_say_that_they_are_not():
    assert list_quants("inkling-2-mini") == ["IQ4_NL", "Q8_0", "BF16"]
    other = llamaplan.plan("qwen3-32b:IQ2_XS", machine=BIG)
    assert download_command(load_model("qwen3-32b:IQ2_XS")) is None
    assert any("No download of qwen3-32b:IQ2_XS is known" in text for text in other.warnings)


def test_the_cure_for_a_misfit_can_be_downloaded():
    with pytest.raises(llamaplan.DoesNotFitError) as refusal:
        llamaplan.plan("glm-5.1:Q8_0", machine=machine_with("RTX 3090", ram="256GB"))
    cure = re.search(r"fits as it is: (\S+)\.", str(refusal.value))[1]
    assert load_model(cure).hf_ref


def test_each_download_command_takes_its_own_file_alone():
    for entry in all_entries():
        for download in (d for d in entry.downloads.values() if d.path):
            pattern = shard_pattern(download.path)
            assert [p for p in download.repo_paths if fnmatchcase(p, pattern)] == [download.path]
    *_, pattern = download_command(load_model("glm-5.2:Q8_0"))
    assert fnmatchcase("Q8_0/GLM-5.2-Q8_0-00007-of-00017.gguf", pattern)
    assert not fnmatchcase("UD-Q8_K_XL/GLM-5.2-UD-Q8_K_XL-00001-of-00017.gguf", pattern)


@pytest.mark.parametrize(
    ("spec", "path"),
    [
        ("qwen3-coder-next:Q4_K_M", "Qwen3-Coder-Next-Q4_K_M.gguf"),  # beside UD-Q4_K_M
        ("laguna-xs-2.1:Q8_0", None),
        ("qwen3.8-27b:Q4_0", "Qwen3.8-27B-Q4_0.gguf"),  # beside an MTP side file of that quant
    ],
)
def test_the_command_names_the_file_where_its_tag_would_not(spec, path):
    command = llamaplan.plan(spec, machine=BIG).command
    assert (command[command.index("-hff") + 1] if "-hff" in command else None) == path
    assert "--no-mmproj" in command


def test_a_repos_side_files_are_drafts_and_its_twin_tags_are_told_apart(monkeypatch):
    names = ["m-BF16.gguf", "m-F16.gguf", "m-IQ2_K.gguf", "m-Q2_K.gguf", "mmproj-BF16.gguf"]
    files = dict.fromkeys([*names, "dspark-m-Q8_0.gguf"], gguf(model_values()))
    with serving(files, monkeypatch):
        assert sorted(list_quants("acme/m-GGUF")) == ["BF16", "F16", "IQ2_K", "Q2_K"]
        models = [load_model(f"acme/m-GGUF:{quant}") for quant in ("BF16", "F16", "Q2_K")]
    assert [model.shares_hf_tag for model in models] == [False, True, True]
    assert [(draft.kind, draft.path) for draft in models[0].drafts] == [
        ("dspark", "dspark-m-Q8_0.gguf")
    ]


def test_a_pasted_commands_hff_says_which_file(monkeypatch):
    files = dict.fromkeys(["m-Q4_K_M.gguf", "m-Q8_0.gguf"], gguf(model_values()))
    with serving(files, monkeypatch):
        command = "llama-server -hf acme/m-GGUF -hff m-Q8_0.gguf"
        assert llamaplan.predict(command=command, machine=BIG).model.label.endswith(":Q8_0")
