"""`llamaplan models`, and entries of the user's own."""

import json
import tomllib
from dataclasses import replace

import pytest
from fakes.hub import serving
from layouts import machine_with
from model_configs import CONFIGS

import llamaplan as library
from llamaplan.cli.app import run
from llamaplan.domain import InputError
from llamaplan.model import list_quants, load_model, slice_model, synthetic_model, write_stand_in
from llamaplan.model.catalogue.entry_format import check_table
from llamaplan.model.tables import DATA_FOLDER

MACHINE = machine_with("RTX 3090")


def header_of(model, path):
    """As `head -c` leaves it."""
    write_stand_in(model, path, filled=False)
    with path.open("rb") as file:
        header = file.read(2**17)
    path.write_bytes(header)
    return path


@pytest.fixture
def entry(tmp_path):
    path = write_stand_in(synthetic_model(), tmp_path / "My-Model-Q8_0.gguf", filled=False)
    return library.add_model(path).path


def test_the_listing_has_the_promised_keys_and_can_be_searched(llamaplan):
    def names(*words):
        return [model["name"] for model in llamaplan("models", *words)[1]["models"]]

    _, answer = llamaplan("models", "gpt-oss-120b")
    (model,) = answer["models"]
    assert model["active_parameters"] < model["parameters"] == 116_829_156_672
    assert {"quant", "size_bytes", "repo"} == set(model["quants"][0])
    assert model["first_builds"][0] == {"family": "llama.cpp", "number": 6096, "month": "2025-08"}
    assert names("Gemma", "31B") == ["gemma-4-31b", "gemma-4-31b-qat"]
    assert names("qwen4exp") == ["qwen3.8-flash-next"]
    assert names("Qwen3-32B-Q8_0.gguf") == ["qwen3-32b"]
    assert names("zzz") == []


def test_the_view_names_files_drafts_and_engines(capsys):
    assert run(["models", "deepseek-v4-flash-0731"]) == 0
    text = " ".join(capsys.readouterr().out.split())
    assert "llama.cpp from b9840" in text
    assert "dspark, 10.1 GiB: dspark-DeepSeek-V4-Flash-0731-Q8_0.gguf" in text
    assert "UD-Q4_K_XL (default) 144.4" in text


@pytest.mark.parametrize(
    "name", ["gemma-4-e4b", "deepseek-v4-flash", "nemotron-3-nano-30b-a3b", "qwen3.8-27b"]
)
def test_an_entry_gives_back_the_header_that_it_was_made_from(tmp_path, name):
    model = load_model(name)
    part = slice_model(model, range(12), vocab_size=512, keeps_mtp=True)
    path = header_of(part, tmp_path / f"Mine-{model.quant}.gguf")
    assert library.add_model(path).name == "mine"
    again, header = load_model("mine"), load_model(path)
    assert (set(again.tensors), again.layers) == (set(header.tensors), header.layers)
    assert again.metadata == header.metadata
    assert load_model("mine:Q2_K").size_bytes < again.size_bytes


def test_a_new_architecture_needs_no_code(tmp_path):
    model = replace(synthetic_model(), architecture="next-years")
    library.add_model(write_stand_in(model, tmp_path / "m.gguf", filled=False), name="next-1b")
    found = library.plan("next-1b:Q4_K_M", machine=MACHINE)
    assert found.fits
    assert found.model.size_bytes == synthetic_model(quant="Q4_K_M").size_bytes


def test_a_repo_gives_its_files_and_drafts_and_then_works_offline(tmp_path, monkeypatch, llamaplan):
    def file(quant):
        model = synthetic_model(quant=quant)
        return write_stand_in(model, tmp_path / "m.gguf", filled=False).read_bytes()

    files = {"m-Q4_K_M.gguf": file("Q4_K_M"), "m-Q8_0.gguf": file("Q8_0"), "mtp-m.gguf": b"x" * 99}
    with serving(files, monkeypatch):
        status, answer = llamaplan("models", "add", "acme/m-GGUF", "--name", "acme-1b")
    assert (status, answer["models"][0]["drafts"][0]["size_bytes"]) == (0, 99)
    assert list_quants("acme-1b") == ["Q4_K_M", "Q8_0"]
    assert "acme/m-GGUF:Q8_0" in library.plan("Acme 1B:q8_0", machine=MACHINE).command
    assert load_model("acme-1b:Q8_0").size_bytes == pytest.approx(len(files["m-Q8_0.gguf"]), 0.02)


def test_a_config_gives_an_entry_in_any_folder(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(CONFIGS["hy3"]))
    added = library.add_model(tmp_path, name="hy3", folder=tmp_path / "out")
    assert added.path == tmp_path / "out" / "hy3.toml"
    assert added.parameters == library.models("hy3").models[0].parameters
    assert library.models("hy3").models[0].path is None


def test_nothing_is_overwritten_unasked_and_the_users_own_outranks_the_shipped(entry, tmp_path):
    source, before = tmp_path / "My-Model-Q8_0.gguf", entry.read_bytes()
    with pytest.raises(InputError, match="--overwrite"):
        library.add_model(source)
    with pytest.raises(InputError, match="is no name"):
        library.add_model(source, name="../up")
    assert entry.read_bytes() == before
    library.add_model(source, name="qwen3-32b")
    assert load_model("qwen3-32b").block_count == load_model("Qwen3 32B").block_count == 4


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 1", "version = 2", "needs a newer llamaplan"),
        ("version = 1", "version = ", "line 1"),
        ("version = 1", 'version = "1"', "version: Input should be 1"),
        ("vocab_size", "vocabulary", "vocab_size: Field required"),
        ("[metadata]", "trait = 1\n[metadata]", "trait: Extra inputs"),
        ('"q8_0"', '"q9_0"', "no tensor type"),
        ('"token_embd.weight"', '"tokens.weight"', "no token_embd.weight"),
        ("block_count = 4", "block_count = 2", "only 2 blocks"),
        ("embedding_length = 256", "", "no embedding_length"),
    ],
)
def test_a_faulty_entry_is_named_and_harms_no_other_model(entry, old, new, message):
    assert old in entry.read_text()
    entry.write_text(entry.read_text().replace(old, new))
    with pytest.raises(InputError, match=f"my-model.toml cannot be read: .*{message}"):
        load_model("my-model")
    assert load_model("gpt-oss:20b").name == "gpt-oss-20b"
    assert "my-model.toml" in library.models("oss").warnings[0]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_entry_saved_on_windows_reads_the_same(entry, encoding):
    expected = load_model("my-model").tensors
    entry.write_bytes(entry.read_text().replace("\n", "\r\n").encode(encoding))
    assert load_model("my-model").tensors == expected


def test_every_shipped_entry_keeps_to_the_format():
    for path in (DATA_FOLDER / "models").glob("*.toml"):
        check_table(tomllib.loads(path.read_text("utf-8")))
