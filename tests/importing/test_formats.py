"""Real output of each engine, tool and format, and the posts of the reference cases."""

from pathlib import Path

import pytest

from llamaplan.domain import InputError, Override
from llamaplan.importing import read_results

PASTES = Path(__file__).parents[1] / "data" / "pastes"


def paste(name):
    return (PASTES / name).read_text(encoding="utf-8")


def probes(series):
    return [(p.probe.test, p.probe.tokens, p.probe.depth) for p in series.points]


def speeds(series):
    return [point.tps for point in series.points]


def only(text, **options):
    (series,) = read_results(text, **options).series
    return series


@pytest.mark.parametrize(
    "name",
    [
        "old-bench.md",
        "old-bench.csv",
        "old-bench.json",
        "new-bench.md",
        "new-bench.csv",
        "new-bench.jsonl",
    ],
)
def test_llama_bench_in_every_format(name):
    series = only(paste(name))
    assert probes(series) == [("pp", 64, 128), ("tg", 16, 128)]
    assert (series.settings.threads, series.settings.ubatch) == (1, 32)
    assert series.settings.flash_attention is True
    assert (series.model.quant, series.build.family) == ("Q8_0", None)
    assert series.build.number is None  # these builds report 0 and 1
    assert all(f"{tps:.2f}"[:-1] in paste(name) for tps in speeds(series))


@pytest.mark.parametrize("name", ["ik-bench.md", "ik-bench.csv", "ik-bench.json"])
def test_ik_llama_bench_in_every_format(name):
    series = only(paste(name))
    assert probes(series) == [("pp", 64, 0), ("tg", 16, 0), ("tg", 16, 128)]
    assert (series.build.family, series.settings.fused_moe) == ("ik_llama.cpp", False)


def test_json_keeps_samples_and_survives_a_crash():
    text = paste("ik-bench.json")
    reading = read_results(text[: text.rindex('"avg_ns"')])
    (series,) = reading.series
    assert series.points[0].samples_tps == (5579.72, 5969.75)
    assert series.settings.overrides == (Override("exps", "CPU"),)
    assert len(series.points) == 2
    assert [row.cause for row in reading.skipped] == ["the record is cut off"]


@pytest.mark.parametrize("name", ["ik-sweep.log", "ik-sweep.jsonl"])
def test_sweep_bench_with_its_log(name):
    series = only(paste(name))
    assert probes(series)[:4] == [("pp", 128, 0), ("tg", 32, 0), ("pp", 128, 128), ("tg", 32, 128)]
    assert (series.settings.ubatch, series.build.family) == (128, "ik_llama.cpp")
    assert series.settings.context == 64 * len(series.points)


@pytest.mark.parametrize(
    "name",
    ["old-server.log", "new-server.log", "ik-server.log", "new-answers.jsonl", "ik-answers.jsonl"],
)
def test_server_timings_get_their_depth_from_the_cached_tokens(name):
    reading = read_results(paste(name))
    assert probes(reading.series[0]) == [
        ("pp", 300, 0),
        ("tg", 40, 300),
        ("pp", 200, 300),
        ("tg", 40, 500),
        ("tg", 40, 3),
    ]
    assert ["too short" in row.cause for row in reading.skipped] == [True]
    assert not reading.notes


def test_a_request_in_words_and_in_json_counts_once():
    assert len(only(paste("new-server.log") + paste("new-answers.jsonl")).points) == 5


def timing(task, drafted=""):
    return (
        f"slot print_timing: id  0 | task {task} |\n"
        f"prompt eval time = 100{task}.00 ms / 500 tokens (2.00 ms per token, 500 tokens per s)\n"
        f"       eval time = 2000.00 ms / 100 tokens (20.00 ms per token, 50 tokens per s)\n"
        f"{drafted}"
    )


def test_timings_that_would_mislead_are_left_out():
    start = "slot launch_slot_: id  0 | task {} | processing task\n".format
    shared = read_results(start(1) + start(2) + timing(1) + timing(2) + start(3) + timing(3))
    assert len(shared.series[0].points) == 2
    assert [row.cause for row in shared.skipped] == 4 * [
        "the request shared the server with another"
    ]
    assert "depth 0" in shared.notes[0]
    assert probes(only(timing(1, "draft acceptance rate = 0.7"))) == [("pp", 500, 0)]


def test_the_epyc_post_is_five_flattened_tables():
    reading = read_results(paste("epyc-quants.txt"))
    assert [s.model.quant for s in reading.series] == ["Q4_K_M", "Q5_K_M", "Q6_K", "Q8_0", "BF16"]
    first = reading.series[0]
    assert speeds(first) == [43.44, 43.25, 42.74, 41.8, 39.54]
    assert (first.settings.numa, first.settings.threads) == ("distribute", 64)
    assert (first.build.number, first.model.size_gib) == (6040, 17.28)
    assert not reading.skipped


@pytest.mark.parametrize("name", ["epyc-quants.txt", "glm-depths.txt"])
def test_a_whole_post_on_one_line(name):
    usual, flat = (read_results(text) for text in (paste(name), " ".join(paste(name).split())))
    assert [(s.points, s.settings, s.model, s.build) for s in flat.series] == [
        (s.points, s.settings, s.model, s.build) for s in usual.series
    ]


def test_the_glm_post_takes_its_flags_from_the_command():
    series = only(paste("glm-depths.txt"))
    assert (len(series.points), speeds(series)[-2:]) == (32, [186.73, 5.67])
    assert (series.settings.cpu_moe_layers, series.settings.cache_type_k) == (65, "q8_0")
    assert (series.model.quant, series.build.family) == ("IQ3_KS", "ik_llama.cpp")


POST = r"""Here's what I got with `llama-bench -m M-UD-Q4_K_XL.gguf -ub 512,2048 -ctk q8_0` today:

> | model | ngl | n_ubatch | ot | test | t/s |
> | --- | --: | --: | --- | --: | --: |
> | m Q4_K - Medium | 99 | 512 | blk\.(1|2)\.ffn=CPU | pp 512 | **100.50** ± 1.00 |
ggml_vulkan: 0 = Radeon (radv) | uma: 1 | fp16: 1 | warp size: 64 | shared: 1 | int dot: 1
> | m Q4_K - Medium | 99 | 2048 | blk\.(1|2)\.ffn=CPU | pp 512 | 200.50 ± 1.00 |
> | m Q4_K - Medium | 99 | 2048 | blk\.(1|2)\.ffn=CPU | pp512+tg128 | 90.00 ± 1.00 |
> | m Q4_K - Medium | 99 | 2048 | blk\.(1|2)\.ffn=CPU |

| test | predicted t/s |
|---|---|
| tg128 | 20.00 |
"""


def test_a_post_reports_every_row_that_it_leaves_out():
    reading = read_results(POST)
    assert [(s.settings.ubatch, *speeds(s)) for s in reading.series] == [
        (512, 100.5),
        (2048, 200.5),
    ]
    first = reading.series[0]
    assert first.settings.overrides == (Override(r"blk\.(1|2)\.ffn", "CPU"),)
    assert (first.settings.cache_type_k, first.settings.extra) == ("q8_0", ())
    assert first.model.quant == "UD-Q4_K_XL"
    causes = {row.line: row.cause for row in reading.skipped}
    assert list(causes) == [8, 9, 13]
    assert "one rate" in causes[8] and "5 cells" in causes[9] and "no header" in causes[13]


TABLE = "| test | t/s |\n|---|---|\n| tg128 | 20.00 |\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("llama-bench -t 8,16\n" + TABLE, "-t has several values"),
        ("llama-bench -t $(nproc)\n" + TABLE, "the command on line 1"),
        (TABLE.replace("20.00", "1,330"), "fraction or thousands"),
        (TABLE.replace("20.00", "0.00 ± 0.00"), "not the speed"),
        (TABLE.replace("20.00", "20.00-25.00"), "not a number"),
        ("| GPU | test | t/s |\n| 3090 | tg128 | 20.0 |\n| 4090 | tg128 | 30.0 |", "'gpu'"),
        ("qwen3moe 30B Q8_0   CUDA   99   tg128   43.44 ± 0.02", "no header"),
    ],
)
def test_what_is_ambiguous_is_not_guessed(text, cause):
    reading = read_results(text)
    assert not reading.series
    assert cause in reading.skipped[0].cause


def test_the_users_flags_outrank_the_command_and_yield_to_the_table():
    text = "llama-bench -t 8,16 -ngl 5 -b 64\n| threads | test | t/s |\n| 4 | tg128 | 20.00 |"
    settings = only(text, flags=["-t", "2", "-b", "128"]).settings
    assert (settings.threads, settings.batch, settings.gpu_layers) == (4, 128, 5)
    with pytest.raises(InputError, match="-t cannot take"):
        read_results(text, flags=["-t", "many"])


def test_fitting_discards_the_echoed_placement():
    command = paste("qwen-commands.txt").split("\n")[0]
    settings = only(command + "\n| ngl | test | t/s |\n| 99 | tg64 @ d4096 | 97.4 |").settings
    assert (settings.fit, settings.gpu_layers, settings.context) == (True, None, 65536)


def test_a_command_without_results_is_pointed_out():
    assert (
        "line 1 has no results" in read_results(paste("qwen-commands.txt") + "\n" + TABLE).notes[0]
    )


def test_several_files_of_one_command_go_to_their_own_rows():
    reading = read_results(
        "llama-bench -m a-UD-Q4_K_XL.gguf -m a-Q8_0.gguf\n| model | test | t/s |\n"
        "| a Q4_K - Medium | tg128 | 20.00 |\n| a Q8_0 | tg128 | 10.00 |"
    )
    assert [series.model.quant for series in reading.series] == ["UD-Q4_K_XL", "Q8_0"]


def test_keys_in_a_command_are_not_kept():
    settings = only("HF_TOKEN=secret llama-server -t 4 --api-key secret\n" + TABLE).settings
    assert settings.threads == 4 and "secret" not in repr(settings)


def test_layers_offloaded_by_fitting_are_no_flag():
    loaded = "load_tensors: offloaded 49/49 layers to GPU\n" + timing(1)
    assert only(loaded).settings.gpu_layers == 49
    assert only("fitting params to device memory\n" + loaded).settings.gpu_layers is None
