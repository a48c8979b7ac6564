import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from layouts import PASTES

from llamaplan.basics.sizes import parse_seconds
from llamaplan.dialects import block_pattern, parse_flags
from llamaplan.dialects.settings_table import BY_FLAG
from llamaplan.domain import InputError, Override, Settings
from llamaplan.domain.tokens import parse_token_list, parse_tokens
from llamaplan.launchers.command import parse_command

PLAIN = "llama-server -m a.gguf -c 8192 -ngl 99 -ot 'exps=CPU' -fa on -ctk q8_0"


def settings_of(text, **options):
    return parse_flags(text.split(), **options).settings


def test_the_glm_post_is_read_as_pasted():
    command = parse_command((PASTES / "glm-depths.txt").read_text())
    s = command.flags.settings
    assert command.family == "ik_llama.cpp"
    assert command.flags.model.endswith("GLM-4.7-IQ3_KS-00001-of-00005.gguf")
    assert (s.context, s.cpu_moe_layers, s.ubatch, s.threads) == (131072, 65, 8192, 56)
    assert (s.load_mode, s.merge_qkv, s.cache_type_v) == ("none", True, "q8_0")
    assert dict(s.environment)["CUDA_VISIBLE_DEVICES"] == "1"
    assert " ".join(s.extra) == "--alias ubergarm/GLM-4.7 -ger --host 0.0.0.0 --port 10002 --jinja"


def test_a_bench_command_flattened_onto_one_line_keeps_its_tests_apart():
    flags = parse_command((PASTES / "qwen-commands.txt").read_text()).flags
    assert (flags.settings.fit, flags.settings.context, flags.settings.extra) == (True, 65536, ())
    assert dict(flags.tests) == {"-p": "4096", "-n": "64", "-r": "2", "-d": "4096,32768"}


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + PLAIN + "\r\n",
        f"My command:\n\n```\n$ ./build/bin/{PLAIN} 2>&1 | tee log\n```\nIt is slow.",
        f"\x1b[32muser@box\x1b[0m:~$ {PLAIN}  # the fast one",
        PLAIN.replace("'exps=CPU'", "“exps=CPU”"),
        PLAIN.replace(" -", " \\\r\n    -"),
        PLAIN.replace(" -", " ^\r\n  -").replace("server", "server.exe"),
        "PS C:\\llama> .\\" + PLAIN.replace(" -", " `\n  -"),
        PLAIN.replace(" -", "\n-"),
        PLAIN.replace("-c 8192", "–ctx-size=8k").replace("-ngl", "--n_gpu_layers"),
        PLAIN.replace("-ngl", "-NGL").replace("on -ctk q8_0", "ON -CTK Q8_0").replace("CPU", "cpu"),
        "LLAMA_ARG_CTX_SIZE=8192 " + PLAIN.replace("-c 8192 ", ""),
        PLAIN.removeprefix("llama-server "),
    ],
)
def test_commands_as_people_paste_them(text):
    assert parse_command(text).flags == parse_command(PLAIN).flags


def test_a_windows_path_and_an_unquoted_regex_follow_their_own_shells():
    windows = parse_command(r"llama-server.exe -m C:\models\a.gguf -ot blk\.1\.=CPU").flags
    assert windows.model == r"C:\models\a.gguf"
    assert windows.settings.overrides[0].pattern == r"blk\.1\."
    assert (
        parse_command(r"llama-server -ot blk\.1\.=CPU").flags.settings.overrides[0].pattern
        == "blk.1."
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-fa -fmoe -rtr 1", Settings(flash_attention=True, repack=True)),
        ("--mmap 0", Settings(load_mode="none")),
        ("--mlock", Settings(load_mode="mmap+mlock")),
        ("-op 27,0,29,0 -ser 6,1", Settings(streaming=False, experts_used=6)),
        ("-ngl all -ts 3/1 -fa auto", Settings(gpu_layers=999, tensor_split=(3, 1))),
        (
            "-ot a=CPU -ot b=CUDA0",
            Settings(overrides=(Override("a", "CPU"), Override("b", "CUDA0"))),
        ),
        ("-C 0xff --top-k 20", Settings(extra=("-C", "0xff", "--top-k", "20"))),
    ],
)
def test_spellings_of_every_age(text, expected):
    assert settings_of(text) == expected


def test_iks_bench_reads_n_cpu_moe_as_the_first_blocks_and_misses_fused_experts():
    (rule,) = settings_of("--n-cpu-moe 3", tool="bench", family="ik_llama.cpp").overrides
    assert re.search(rule.pattern, "blk.2.ffn_up_exps.weight")
    assert not re.search(rule.pattern, "blk.3.ffn_up_exps.weight")
    assert not re.search(rule.pattern, "blk.2.ffn_gate_up_exps.weight")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("-c", "has no value"),
        ("-ub 0", "at least 1"),
        ("-ctk q9", "one of f32"),
        ("-ot blk.{1,2}=CPU", "no comma"),
        ("-ts nan,1", "share for each"),
        ("-fa maybe", "on or off"),
        ("-c 99999999999", "up to"),
    ],
)
def test_a_bad_value_names_its_flag_and_what_is_expected(text, cause):
    with pytest.raises(InputError, match=f"{text.split()[0]} .*{cause}"):
        settings_of(text)


@given(st.sets(st.integers(0, 260), min_size=1))
def test_a_block_pattern_takes_exactly_its_blocks(blocks):
    pattern = block_pattern(blocks)
    assert {n for n in range(1200) if re.fullmatch(pattern, str(n))} == blocks
    assert not set(pattern) & set(",;=")


WORDS = st.sampled_from(
    [*BY_FLAG, "-ot", "-ncmoe", "-op", "-cuda", "-ser", "1", "0", "a=CPU", "\\", '"', "\n"]
)


@given(st.sampled_from(["server", "bench"]), st.lists(WORDS | st.text(max_size=6), max_size=10))
def test_any_text_is_read_or_refused(tool, words):
    try:
        command = parse_command(" ".join([f"llama-{tool}", *words]))
    except InputError as error:
        assert str(error).endswith(".")
    else:
        assert command.flags.settings.micro_batch >= 1


def test_sizes_in_their_usual_spellings():
    assert {parse_tokens(t) for t in ("64k", "64K", "65,536", "65 536", "65536")} == {65536}
    assert parse_token_list("0,32k") == (0, 32768)
    assert parse_token_list("128,256,512") == (128, 256, 512)
    assert parse_token_list("0,65,536") == (0, 65536)
    assert parse_token_list("16,000 0") == (16000, 0)
    assert [parse_seconds(t) for t in ("90", "5m", "1h30m", "2 min")] == [90, 300, 5400, 120]
    with pytest.raises(InputError, match="not a token count"):
        parse_tokens("65.536")


@pytest.mark.parametrize(
    "text",
    [
        f"# llama-server -m old.gguf -c 4096\n{PLAIN}",
        f"cmake --build build --target llama-server -j 8\nllama-server --version\n{PLAIN}",
        f"# {PLAIN}",
        PLAIN.replace(" -", " \\\n> -"),
        PLAIN.replace(" -ngl", " \\\n  # -t 3 \\\n\n  -ngl"),
        PLAIN.replace(" -ngl", "  # the context\n  -ngl"),
        PLAIN.replace("llama-server", "docker run -p 80:80 ghcr.io/ggml-org/llama.cpp:server-cuda"),
        PLAIN.replace("llama-server", "llama-cli -cnv -p hello"),
    ],
)
def test_the_right_command_is_taken_whole_from_a_script(text):
    assert parse_command(text).flags == parse_command(PLAIN).flags


def test_exported_variables_are_split_as_a_shell_would():
    text = f'export CUDA_VISIBLE_DEVICES=1 A="b c"  # the big card\nexport B="2"\n{PLAIN}'
    found = dict(parse_command(text).flags.settings.environment)
    assert found == {"CUDA_VISIBLE_DEVICES": "1", "A": "b c", "B": "2"}
