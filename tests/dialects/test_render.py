from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llamaplan.dialects import (
    bench_flags,
    environment,
    named_build,
    portable,
    server_flags,
    shell_line,
)
from llamaplan.domain import Override, Settings
from llamaplan.launchers.command import parse_command

OLD, NEW, IK = map(named_build, ("llama.cpp@9222", "llama.cpp", "ik_llama.cpp"))
COUNTS = st.integers(1, 9999)
RULES = st.builds(
    Override, st.text("blk\\.()|[]^$*_ 0123456789", min_size=1), st.sampled_from(["CPU", "CUDA1"])
)
SETTINGS = st.builds(
    Settings,
    context=st.none() | COUNTS,
    gpu_layers=st.none() | st.integers(0, 999),
    overrides=st.lists(RULES, max_size=3).map(tuple),
    cpu_moe_layers=st.integers(0, 99),
    tensor_split=st.lists(st.floats(0.1, 99), max_size=4).map(tuple),
    devices=st.sampled_from([None, (), ("CUDA1", "CUDA0")]),
    split_mode=st.sampled_from(["none", "layer", "row", "graph"]),
    rpc_servers=st.sampled_from([(), ("a:1", "b:2")]),
    fit=st.sampled_from([None, True]),
    fit_margin_mib=st.lists(COUNTS, min_size=1, max_size=2).map(tuple),
    batch=COUNTS,
    ubatch=COUNTS,
    threads=st.none() | st.integers(-1, 64),
    batch_threads=st.none() | st.integers(1, 64),
    flash_attention=st.sampled_from([None, True, False]),
    streaming=st.booleans(),
    stream_min_tokens=st.sampled_from([32, 8]),
    repack=st.sampled_from([None, True]),
    pinned_host=st.booleans(),
    load_mode=st.sampled_from(["mmap", "none", "mlock", "mmap+mlock", "dio"]),
    numa=st.sampled_from([None, "distribute"]),
    cache_type_k=st.sampled_from(["f16", "q8_0", "q6_0"]),
    kv_offload=st.booleans(),
    slots=st.none() | st.integers(1, 8),
    unified_kv=st.sampled_from([None, True, False]),
    prompt_cache_mib=st.integers(-1, 9000),
    mmproj=st.sampled_from([None, "my 'proj' $HOME.gguf", "#1.gguf", r"C:\a.exe"]),
    mtp=st.booleans(),
    fused_moe=st.booleans(),
    mla_mode=st.integers(0, 3),
    merge_qkv=st.booleans(),
    experts_used=st.sampled_from([None, 6]),
    extra=st.sampled_from([(), ("--jinja",), ("--alias", "a b", "-ger"), ("--alias", "|")]),
    environment=st.sampled_from([(), (("CUDA_VISIBLE_DEVICES", "1,0"),)]),
)


@pytest.mark.parametrize("build", [OLD, NEW, IK], ids=lambda build: build.dialect)
@given(wanted=SETTINGS)
def test_parsing_what_is_rendered_gives_the_same_settings(build, wanted):
    settings, _ = portable(wanted, build)
    line = shell_line(
        ["llama-server", "-m", "a", *server_flags(settings, build)], environment(settings, build)
    )
    assert parse_command(line, family=build.family).flags.settings == settings


def test_each_dialect_spells_no_mmap_its_own_way():
    settings = Settings(load_mode="none")
    assert [server_flags(settings, b) for b in (OLD, NEW, IK)] == [
        ["--no-mmap"],
        ["-lm", "none"],
        ["--no-mmap"],
    ]
    assert "-mmp 0" in " ".join(bench_flags(settings, OLD))
    assert "-lm none" in " ".join(bench_flags(settings, NEW))


def test_bench_flags_hold_no_comma_that_would_start_another_test():
    rules = (Override("a", "CPU"), Override("b", "CUDA0"))
    settings = Settings(tensor_split=(5, 5), overrides=rules, devices=("CUDA1", "CUDA0"))
    line = " ".join(bench_flags(replace(settings, flash_attention=True), OLD))
    assert "-ts 5/5 -ot a=CPU;b=CUDA0" in line
    assert "-fa 1" in line
    assert "," not in line
    assert "-ot a=CPU,b=CUDA0" in " ".join(bench_flags(settings, IK))


def test_what_has_no_equivalent_is_listed():
    settings = Settings(merge_qkv=True, cache_type_k="q6_0", extra=("-ger", "--jinja"))
    kept, lost = portable(settings, NEW)
    assert kept == Settings(cache_type_k="q8_0", extra=("--jinja",))
    assert lost == ("--merge-qkv", "-ctk q6_0 (now q8_0)", "-ger")


def test_a_build_from_before_fit_gets_the_flags_of_its_day():
    settings = Settings(fit=False, flash_attention=True, prompt_cache_mib=0)
    assert server_flags(settings, named_build("llama.cpp@b6040")) == ["-fa"]
