import subprocess
import sys
from collections import Counter

import pytest

from llamaplan.domain import InputError
from llamaplan.model import (
    bits_per_weight,
    catalogue_names,
    catalogue_shape,
    load_model,
    reported_model,
    row_bytes,
    synthetic_model,
)
from llamaplan.model.catalogue.entries import own_entry
from llamaplan.model.quants.quantize import quantized_model

# Parameters and tensors, which agree with the load logs that the catalogue's files cite.
TOTALS = {
    "Qwen3-Coder-30B-A3B": (30_532_122_624, 579),
    "Qwen3-Coder-480B-A35B": (480_154_875_392, 747),
    "Kimi-K2": (1_026_408_232_448, 1096),
    "GLM-4.7": (358_337_791_296, 1761),
    "Qwen3.6-35B-A3B": (34_660_610_688, 733),
    "Qwen3-30B-A3B": (30_532_122_624, 579),
    "Qwen3-235B-A22B": (235_093_634_560, 1131),
    "Qwen3-Next-80B-A3B": (79_674_391_296, 843),
    "Qwen3.5-122B-A10B": (122_111_526_912, 879),
    "DeepSeek-V3/R1": (671_026_419_200, 1086),
    "gpt-oss-20b": (20_914_757_184, 459),
    "gpt-oss-120b": (116_829_156_672, 687),
    "GLM-4.5-Air": (110_468_824_832, 803),
    "GLM-4.7-Flash": (29_943_393_920, 844),
    "MiniMax-M2": (228_689_764_864, 809),
    "Mixtral-8x7B": (46_702_792_704, 323),
    "Llama-2-7B": (6_738_415_616, 291),
    "Llama-3.1-8B": (8_030_261_312, 292),
    "Llama-3.3-70B": (70_553_706_560, 724),
    "Qwen3-32B": (32_762_123_264, 707),
    "granite-3.1-1b-a400m": (1_334_628_352, 242),
    "Gemma-3-27B": (27_009_002_240, 808),
    "GLM-5.3-Flash": (320_759_404_382, 1412),
    "Inkling-2-Mini": (26_070_385_152, 704),
    "Kimi-K3": (2_779_483_135_584, 2573),
    "Mistral-Small-4-119B-2603": (118_972_826_624, 579),
    "Muse-Glimmer-30B": (27_854_794_240, 731),
    "Qwen3.8-Flash-Next": (176_943_899_520, 1224),
}
# As public logs and the Hub print them, in billions, with the tensors where those are given.
ROUNDED_TOTALS = {
    "deepseek-v4-flash": (284.33, None),
    "deepseek-v4.1-flash": (748.49, 1043),
    "gemma-4-12b": (11.91, 667),
    "gemma-4-26b-a4b": (25.23, 658),
    "gemma-4-e2b": (4.65, 601),
    "gemma-4-e4b": (7.52, None),
    "glm-5.2": (753.86, 1809),
    "hy3": (298.79, None),
    "laguna-s-2.1": (117.56, None),
    "laguna-xs-2.1": (33.44, None),
    "ling-3.0-flash": (127.49, None),
    "nemotron-3-super-120b-a12b": (120.67, None),
    "qwen3.5-0.8b": (0.75, 320),
    "qwen3.5-2b": (1.88, 320),
    "qwen3.5-4b": (4.21, 426),
    "qwen3.5-9b": (8.95, 427),
    "qwen3.8-27b": (27.32, 866),
}
FILES = [(name, file) for name in catalogue_names() for file in own_entry(name).files]


def type_counts(model):
    return Counter(tensor.type_name for tensor in model.tensors)


def lowest_active_bits(model):
    active = (t for t in model.tensors if t.block is not None and not t.is_routed_expert)
    return min(bits_per_weight(tensor.type_name) for tensor in active)


@pytest.mark.parametrize("name", catalogue_names())
def test_shapes_add_up_to_the_known_totals(name):
    model, entry = load_model(name), own_entry(name)
    if entry.shape in TOTALS:
        assert (model.parameters, len(model.tensors)) == TOTALS[entry.shape]
    elif name in ROUNDED_TOTALS:
        billions, tensors = ROUNDED_TOTALS[name]
        assert round(model.parameters / 1e9, 2) == billions
        assert tensors in (None, len(model.tensors))
    elif "Q8_0" in entry.downloads:  # then the rules alone must give its published size
        assert load_model(f"{name}:Q8_0").type_source == "rules"
    assert catalogue_shape(model) == entry.shape
    assert f"so this is {model.quant}" in model.warnings[0]
    assert load_model(model.spec).tensors == model.tensors


@pytest.mark.parametrize(("name", "file"), FILES, ids=[f"{n}:{f.quant}" for n, f in FILES])
def test_sizes_match_the_known_files(name, file):
    model = quantized_model(own_entry(name).plan, file, name=name, spec=name)
    assert model.size_bytes == pytest.approx(file.size_bytes, rel=0.005, abs=0.05 * 2**30)
    assert (model.type_source == "guessed") == any("guessed" in w for w in model.warnings)
    if file.type_counts and sum(file.type_counts.values()) == len(model.tensors):
        assert type_counts(model) == file.type_counts
    download = own_entry(name).downloads.get(file.quant)
    is_twin = sum(other.quant == file.quant for other in own_entry(name).files) > 1
    if file.layout == "mainline" and not (download or is_twin):
        assert load_model(f"{name}:{file.quant}").size_bytes == model.size_bytes


@pytest.mark.parametrize(
    ("spec", "gigabytes", "source"),
    [
        ("qwen3-coder-480b-a35b:IQ4_XS", 261, "guessed"),
        ("qwen3-coder-480b-a35b:UD-Q4_K_XL", 276, "guessed"),
        ("qwen3-coder-480b-a35b:Q4_K_M", 290.05, "rules"),
        ("qwen3-coder-30b-a3b:Q3_K_M", 14.71, "rules"),
        ("gpt-oss-120b:MXFP4", 63.37, "rules"),
        ("glm-4.7:IQ3_KS", 166.67, "recipe"),
        ("glm-4.6:IQ3_KS", 159.34, "guessed"),
        ("qwen3.6-35b-a3b:UD-IQ4_XS", 17.72, "guessed"),
        ("qwen3.5-122b-a10b:UD-IQ4_XS", 60.22, "guessed"),
        ("gemma-4-26b-a4b:Q8_0", 26.84, "rules"),
    ],
)
def test_sizes_by_name(spec, gigabytes, source):
    model = load_model(spec)
    assert (model.size_bytes / 1e9, model.type_source) == (
        pytest.approx(gigabytes, rel=0.002),
        source,
    )


@pytest.mark.parametrize(
    ("typed", "spec"),
    [
        ("Qwen3-Coder-480B-A35B-Instruct:iq4_xs", "qwen3-coder-480b-a35b:IQ4_XS"),
        (" “qwen3 coder 480b : q4_k_xl” ", "qwen3-coder-480b-a35b:UD-Q4_K_XL"),
        ("qwen3-30b:q4km", "qwen3-30b-a3b:Q4_K_M"),
        ("gemma3-27b-it:Q4_K", "gemma-3-27b:Q4_K_M"),
        ("DeepSeek-R1:Q8_0", "deepseek-r1:Q8_0"),
        ("gpt-oss-20b:mxfp4_moe", "gpt-oss-20b:MXFP4"),
        ("kimi-k2:SMOL-iq3_ks", "kimi-k2:smol-IQ3_KS"),
        ("gpt-oss:120b", "gpt-oss-120b:MXFP4"),
        ("qwen3:30b-a3b-instruct-2507-q8_0", "qwen3-30b-a3b-2507:Q8_0"),
        ("llama3.1:8b-instruct-fp16", "llama-3.1-8b:F16"),
        ("gemma4:e4b", "gemma-4-e4b:Q4_K_M"),
        ("gemma4:26b-a4b-it-qat", "gemma-4-26b-a4b-qat:UD-Q4_K_XL"),
        ("llama4:scout", "llama-4-scout:Q4_K_M"),
        ("deepseek-r1:671b", "deepseek-r1:Q4_K_M"),
        ("Qwen3-30B-A3B-Q8_0.gguf", "qwen3-30b-a3b:Q8_0"),
        ("Qwen3.6-27B-UD-Q4_K_XL", "qwen3.6-27b:UD-Q4_K_XL"),
        ("GLM-5.1-UD-Q2_K_XL-00001-of-00007.gguf", "glm-5.1:UD-Q2_K_XL"),
        ("google_gemma-4-31B-it-Q8_0.gguf", "gemma-4-31b:Q8_0"),
        (
            "NVIDIA-Nemotron-3-Super-120B-A12B-BF16.i1-Q4_K_M.gguf",
            "nemotron-3-super-120b-a12b:Q4_K_M",
        ),
    ],
)
def test_names_are_forgiving(typed, spec):
    assert load_model(typed).spec == spec


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("qwen3-codr-480b-a35b", "Did you mean qwen3-coder-480b-a35b"),
        ("gpt-oss", "gpt-oss-120b or gpt-oss-20b"),
        ("zzz", "`llamaplan models` lists it"),
        ("deepseek-r1:8b", "neither a file"),  # a small Qwen, in Ollama
        ("deepseek-r1:latest", "does not say which size"),
        ("qwen3:8b", "neither a file"),
        ("my-finetune-Q8_0.gguf", "does not exist"),
        ("qwen3-32b:Q4_KN", "Did you mean Q4_K_"),
        ("models/absent.gguf", "does not exist"),
        ("", "empty"),
        ("a\0b", "neither a file"),
    ],
)
def test_unknown_names_get_a_hint(typed, message):
    with pytest.raises(InputError, match=message):
        load_model(typed)


def test_a_file_name_that_is_not_there_says_so():
    assert "There is no file Qwen3-32B-Q8_0.gguf" in load_model("Qwen3-32B-Q8_0.gguf").warnings[0]


@pytest.mark.parametrize(
    ("short", "name"),
    [
        ("deepseek", "deepseek-v3"),
        ("gemma", "gemma-3-27b"),
        ("gemma-3", "gemma-3-27b"),
        ("granite", "granite-3.1-1b-a400m"),
        ("kimi", "kimi-k2"),
        ("llama-2", "llama-2-7b"),
        ("minimax", "minimax-m2"),
        ("mixtral", "mixtral-8x7b"),
        ("qwen3-next", "qwen3-next-80b-a3b"),
        ("qwen3.5-122b", "qwen3.5-122b-a10b"),
        ("qwen3.5-35b", "qwen3.5-35b-a3b"),
        ("qwen3.6", "qwen3.6-35b-a3b"),
        ("qwen3.6-35b", "qwen3.6-35b-a3b"),
    ],
)
def test_released_short_names_keep_their_model(short, name):
    assert load_model(short).name == name


def test_rows_that_large_blocks_do_not_divide_fall_back():
    types = {t.name: t.type_name for t in load_model("glm-4.5-air:Q4_K_M").tensors}
    assert types["blk.1.ffn_up_exps.weight"] == "q4_K"
    assert types["blk.1.ffn_down_exps.weight"] == "q8_0"
    assert types["blk.5.ffn_down_exps.weight"] == "q5_0"


@pytest.mark.parametrize(
    "quant",
    ["custom IQ3_S/IQ4_XS", "mix-IQ3_K", "IQ2_K_R4", "smol-IQ2_KS", "UD-TQ1_0", "MXFP4_MOE", "Q4_K",
     "Q6_K_L", "IQ3_KL", "Q4_0_R8", "Q8_KV", "TQ2_0", "NVFP4", "dynamic", ""],
)  # fmt: skip
@pytest.mark.parametrize(("shape", "size_gib"), [("DeepSeek-V3/R1", 300), ("Qwen3-32B", 15)])
def test_any_reported_quant_reaches_its_size(shape, size_gib, quant):
    sized = reported_model(shape, quant, size_gib=size_gib)
    assert sized.size_bytes / 2**30 == pytest.approx(size_gib, rel=0.01)
    assert 1.5 < reported_model(shape, quant).bits_per_weight < 9


@pytest.mark.parametrize("quant", ["UD-IQ1_S", "IQ2_K_R4", "smol-IQ2_KS", "custom IQ3_S/IQ4_XS"])
def test_guesses_keep_always_active_tensors_at_more_bits(quant):
    model = reported_model("Kimi-K2", quant)
    assert lowest_active_bits(model) >= 4.5 > model.bits_per_weight


def test_logged_counts_give_the_experts_the_smallest_types():
    counts = {"f32": 361, "q5_0": 61, "iq4_ks": 116, "iq5_ks": 435, "iq2_k_r4": 116, "iq3_k_r4": 58}
    model = reported_model("DeepSeek-V3/R1", "IQ2_K_R4", tensor_types=counts)
    types = {t.name.split(".")[2]: t.type_name for t in model.tensors if t.block == 30}
    parts = ("ffn_up_exps", "ffn_down_exps", "ffn_up_shexp", "attn_k_b", "attn_output")
    assert [types[part] for part in parts] == ["iq2_k_r4", "iq3_k_r4", "iq4_ks", "q5_0", "iq5_ks"]
    assert "iq5_ks" in model.ik_only_types
    assert model.layers[0].cache == "latent"


def test_a_reported_size_tells_the_legacy_mla_layout():
    assert reported_model("DeepSeek-V3/R1", "Q5_K_M", size_gib=442.74).layers[0].cache == "full"
    assert load_model("deepseek-r1:Q4_K_M").layers[0].cache == "latent"


def test_type_sizes():
    assert (row_bytes("Q8_0", 128), row_bytes("iq4_ks", 512)) == (136, 276)
    assert (bits_per_weight("q4_k"), bits_per_weight("F16")) == (4.5, 16)
    with pytest.raises(InputError, match="q9_9"):
        row_bytes("q9_9", 32)


def test_synthetic_models():
    dense = synthetic_model(expert_count=0, quant="q4_K")
    assert (dense.architecture, set(type_counts(dense))) == ("qwen3", {"f32", "q4_K"})
    assert "q6_K" in type_counts(synthetic_model(quant="Q4_K_M"))
    assert catalogue_shape(dense) is None


def test_the_catalogue_needs_no_heavy_import():
    code = (
        "import sys; from llamaplan.model import load_model; load_model('kimi-k2');"
        "print({'numpy', 'httpx', 'huggingface_hub'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
