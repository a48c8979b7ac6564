"""Each lever in a plan: where it is on, what the command then is, and what is said of it."""

import re
import shlex
from dataclasses import replace

import pytest
from layouts import layout_of, machine_with, model_named

import llamaplan
from llamaplan import DoesNotFitError, InputError, Workload, plan, predict
from llamaplan.cli.app import run
from llamaplan.cost import memory_of
from llamaplan.domain import Build

IK = "ik_llama.cpp"
CARD, PAIR = machine_with("RTX 3090"), machine_with("2x RTX 3090")
XEONS = {"cpu": "2x Xeon Gold 6138", "ram": "384GB DDR4-2666 12ch"}


def lever(found, name):
    (one,) = [each for each in found.levers if each.name == name]
    assert one.why in [reason.why for reason in found.reasons]
    return one


def codes(found):
    return [warning.code for warning in found.warnings]


def line(found):
    return shlex.join(found.command)


def tg(found):
    return found.speed[-1].tg.tps


# Speculation


def test_a_dense_model_on_one_card_gets_mtp_unless_it_is_turned_off(llamaplan):
    _, on = llamaplan("plan", "qwen3.8-27b", "--gpu", "3090")
    _, off = llamaplan("plan", "qwen3.8-27b", "--gpu", "3090", "--speculate", "off")
    assert re.search("--spec-type draft-mtp --spec-draft-n-max [234] ", on["command_line"])
    assert "--spec" not in off["command_line"]
    fast, slow = on["speed"][-1]["tg"], off["speed"][-1]["tg"]
    assert 1.4 < fast["tps"] / slow["tps"] < 2.2
    assert fast["high"] / fast["low"] > 1.1 * slow["high"] / slow["low"]
    (weighed,) = on["levers"]
    assert (weighed["on"]["tg_tps"], weighed["off"]["tg_tps"]) == pytest.approx(
        (fast["tps"], slow["tps"])
    )


@pytest.mark.parametrize(
    ("model", "engine", "words"),
    [
        ("qwen3.6-27b", "llama.cpp", "-hf unsloth/Qwen3.6-27B-MTP-GGUF:Q4_K_M"),
        ("gemma-4-31b", "llama.cpp", "--spec-type draft-mtp"),
        ("qwen3.8-27b", IK, "--spec-type mtp:n_max="),
    ],
)
def test_a_plans_drafts_have_a_file_and_its_command_predicts_the_same(model, engine, words):
    found = plan(model, machine=machine_with("RTX 5090"), engine=engine)
    assert lever(found, "speculation").is_on
    assert words in line(found)
    again = predict(model, command=line(found), machine=found.machine, engine=engine)
    assert again.memory == found.memory
    assert tg(again) == pytest.approx(tg(found))


@pytest.mark.parametrize(
    ("model", "more", "why"),
    [
        ("qwen3.8-27b", {"workload": Workload(users=4, context=4096)}, "several users"),
        ("qwen3.8-27b", {"engine": "llama.cpp@7000"}, "nothing to draft with"),
        ("qwen3.8-27b", {"engine": IK, "flags": "-np 2"}, "one slot"),
        ("qwen3.8-27b", {"workload": Workload(acceptance=0.2)}, "a loss from MTP"),
        ("qwen3.8-27b", {"goal": "pp"}, "a loss from MTP"),
        ("qwen3.6-27b", {"flags": "-m mine.gguf"}, "n-gram"),
        ("step-3.7-flash", {}, "Download Step3.7-flash-mtp-Q8_0.gguf"),
        ("glm-4.7:UD-Q2_K_XL", {}, "(loss|no clear gain) from MTP"),
    ],
)
def test_where_speculation_stays_off_a_line_says_why(model, more, why):
    found = plan(model, machine=CARD, **more)
    assert re.search(why, lever(found, "speculation").why)
    assert "--spec" not in line(found)


def test_the_acceptance_goes_by_the_workload_unless_it_is_stated():
    def rate(kind="agent", **more):
        workload = Workload(kind, 8192, 256, 256, (1024,), **more)
        flags = "--spec-type draft-mtp --spec-draft-n-max 3"
        return predict("qwen3.8-27b", flags, machine=CARD, workload=workload).speed[-1].tg

    assert rate("chat").tps < rate("document").tps < rate().tps
    assert 3.9 < rate(acceptance=1).tps / rate(acceptance=0).tps < 4  # each token is sampled
    assert rate(acceptance=0.5).tps / rate(acceptance=0).tps == pytest.approx(1.875, rel=0.01)
    assert rate(acceptance=0.83).tps == rate().tps
    assert rate(acceptance=0.83).low > rate().low


@pytest.mark.parametrize("typed", ["80", "-0.1", "nan"])
def test_an_acceptance_that_is_no_chance_is_refused(typed, capsys):
    assert run(["plan", "qwen3.8-27b", "--gpu", "3090", f"--acceptance={typed}"]) == 2
    assert "from 0 to 1" in " ".join(capsys.readouterr().err.split())


def test_the_users_own_drafts_stay_and_only_what_they_leave_open_is_chosen():
    held = plan("qwen3.8-27b", "--spec-type draft-mtp --spec-draft-n-max 7", machine=CARD)
    assert line(held).endswith("--spec-type draft-mtp --spec-draft-n-max 7")
    assert "--spec-draft-n-max" in line(plan("qwen3.8-27b", "--spec-type draft-mtp", machine=CARD))
    assert not plan("qwen3.8-27b", "--spec-type none", machine=CARD).settings.mtp
    file = "-md dflash-Qwen3.6-27B-Q8_0.gguf"
    assert "--spec-type draft-dflash" in line(plan("qwen3.6-27b", file, machine=CARD))
    assert "draft_unused" in codes(predict("qwen3.6-27b", f"-c 4096 {file}", machine=CARD))


def test_drafts_that_lose_are_warned_of():
    flags = "-c 4096 -cmoe --spec-type draft-mtp --spec-draft-n-max 12"
    assert "drafts_lose" in codes(predict("qwen3.6-35b-a3b", flags, machine=CARD))


@pytest.mark.parametrize(
    ("flags", "source", "to", "written"),
    [
        ("--spec-type draft-mtp", "llama.cpp", IK, "--spec-type mtp:n_max=3,p_min=0"),
        (
            "--spec-type mtp",
            IK,
            "llama.cpp",
            "--spec-type draft-mtp --spec-draft-n-max 16 --spec-draft-p-min 0.75",
        ),
        (
            "--spec-type draft-mtp,ngram-mod --spec-draft-n-max 2 --spec-draft-p-min .5",
            "llama.cpp",
            IK,
            "--spec-type ngram-mod:n_max=64 --spec-type mtp:n_max=2,p_min=0.5",
        ),
        (
            "-md d.gguf --spec-draft-ngl 9 --spec-type draft-simple",
            "llama.cpp",
            IK,
            "-md d.gguf -ngld 9 --spec-type draft:n_max=3,p_min=0",
        ),
        (
            "-md d.gguf",
            "llama.cpp@9222",
            "llama.cpp",
            "-md d.gguf --spec-type draft-simple --spec-draft-n-max 16 --spec-draft-p-min 0.75",
        ),
        (
            "-md d.gguf --draft-max 8",
            "llama.cpp@7000",
            "llama.cpp",
            "-md d.gguf --spec-type draft-simple --spec-draft-n-max 8 --spec-draft-p-min 0.75",
        ),
    ],
)
def test_convert_keeps_the_drafts_and_spells_out_the_defaults(flags, source, to, written):
    command = f"llama-server -c 4096 -np 1 -ngl 999 {flags}"
    converted = llamaplan.convert("qwen3.8-27b", command, source=source, to=to, machine=CARD)
    assert line(converted).endswith(written)
    assert "flags_lost" not in codes(converted)


def test_convert_names_a_kind_that_the_other_engine_lacks():
    command = "llama-server -c 4096 -md e.gguf --spec-type draft-eagle3"
    converted = llamaplan.convert("gpt-oss-20b", command, to=IK, machine=CARD)
    assert "e.gguf" not in line(converted)
    assert any("EAGLE-3" in warning for warning in converted.warnings)


def test_two_kinds_in_two_flags_both_stay_in_the_command():
    flags = "--spec-type ngram-mod --spec-type draft-mtp"
    assert line(predict("qwen3.8-27b", f"-c 4096 {flags}", machine=CARD)).endswith(flags)


# The expert cache


def test_the_expert_cache_is_offered_to_a_described_engine_and_used_by_one_that_lists_it():
    asked = {"machine": machine_with("RTX 4090"), "workload": "chat"}
    offered = plan("qwen3.8-flash-next", **asked)
    offer = lever(offered, "expert cache")
    assert "--moe-cache-mib" not in offered.command
    assert f"`-- {offer.flags}`" in offer.why
    assert "public reports" in offer.why
    followed = plan("qwen3.8-flash-next", offer.flags, **asked)
    assert tg(followed) >= 0.99 * offer.on.tg_tps > 1.1 * tg(offered)

    options = frozenset(word for word in followed.command if word.startswith("-"))
    listing = Build(server_options=options | {"--load-mode", "--ctx-checkpoints", "-cram"})
    used = plan("qwen3.8-flash-next", engine=listing, **asked)
    assert lever(used, "expert cache").is_on
    assert used.fits
    assert "--moe-cache-mib" in used.command
    assert any("never run an engine" in note for note in used.notes)


def test_the_cache_takes_vram_as_context_and_frees_no_ram():
    plain, cached = (
        memory_of(layout_of("gpt-oss-120b", f"-c 4096 -cmoe {more}", PAIR))
        for more in ("", "--moe-cache-mib 8000")
    )
    added = [b.context_mib - a.context_mib for a, b in zip(plain.gpus, cached.gpus, strict=True)]
    assert added == pytest.approx([4000, 4000], rel=0.05)
    assert cached.host.needed_mib == plain.host.needed_mib
    idle = predict("gpt-oss-20b", "-c 4096 --moe-cache-mib 100", machine=CARD)
    assert "expert_cache_idle" in codes(idle)


# Splits


@pytest.mark.parametrize(("engine", "mode"), [("llama.cpp", "tensor"), (IK, "graph")])
def test_two_cards_split_a_dense_model(engine, mode):
    found = plan(
        "llama-3.3-70b:IQ4_XS", machine=PAIR, engine=engine, workload=Workload(context=8192)
    )
    assert lever(found, f"{mode} split").is_on
    assert f"-sm {mode}" in line(found)
    assert "-ts" not in found.command
    first, second, _ = found.memory
    assert replace(first, device="") == replace(second, device="")


@pytest.mark.parametrize(
    ("model", "gpus", "why"),
    [
        ("glm-4.7-flash", "2x RTX 3090", "architecture deepseek2"),
        ("gpt-oss-120b", "2x RTX 3090", "stay in RAM"),
        ("qwen3-32b", "2x RX 7900 XTX", "CUDA"),
        ("qwen3-32b:Q6_K", "RTX 3090 + RTX 3060 12GB", "no room"),
        ("qwen3-32b", "2x RTX 3090 PCIe 3.0 x1", "no clear gain"),
    ],
)
def test_where_a_split_stays_off_a_line_says_why(model, gpus, why):
    found = plan(model, machine=machine_with(gpus), workload=Workload(context=8192))
    assert why in lever(found, "tensor split").why
    assert "-sm" not in found.command


def test_a_split_shares_weights_and_cache_by_ts_and_gives_each_card_a_whole_buffer():
    whole = memory_of(layout_of("qwen3-32b", "-c 8192 -ngl 999", CARD)).gpus[0]
    large, small = memory_of(layout_of("qwen3-32b", "-c 8192 -sm tensor -ts 3,1", PAIR)).gpus
    assert (large.weights_mib, small.context_mib) == pytest.approx(
        (0.75 * whole.weights_mib, 0.25 * whole.context_mib)
    )
    assert large.compute_mib == small.compute_mib == pytest.approx(whole.compute_mib)


@pytest.mark.parametrize(
    ("model", "flags", "engine", "code"),
    [
        ("qwen3-32b", "-sm row", "llama.cpp", "row_split_refused"),
        ("qwen3-32b", "-sm row", "llama.cpp@9222", "split_not_modelled"),
        ("qwen3-32b", "-sm tensor -fa off", "llama.cpp", "split_needs_flash"),
        (
            "gpt-oss-120b",
            "-sm tensor -cmoe --moe-cache-mib 99",
            "llama.cpp",
            "expert_cache_refused",
        ),
        ("deepseek-v4-flash", "-sm graph -cmoe", IK, "split_ignored"),
    ],
)
def test_what_an_engine_refuses_or_ignores_is_named(model, flags, engine, code):
    assert code in codes(predict(model, f"-c 4096 {flags}", machine=PAIR, engine=engine))


def test_no_plan_holds_a_row_split_that_will_not_load():
    with pytest.raises(InputError, match="split buffers"):
        plan("qwen3-32b", "-sm row", machine=PAIR)


# Two sockets


def test_a_share_that_fits_one_socket_is_bound_there_in_every_form_of_the_command():
    found = plan("gpt-oss-120b", machine=machine_with("RTX 3090", **XEONS))
    assert line(found).startswith("numactl --cpunodebind=0 --membind=0 llama-server ")
    assert (found.settings.numa, found.settings.threads) == ("numactl", 20)
    assert found.memory[-1].capacity_mib < 192 * 1024
    again = predict("gpt-oss-120b", command=line(found), machine=found.machine)
    assert (again.command[:4], again.speed) == (found.command[:4], found.speed)
    for form in ("shell", "systemd", "llama-swap"):
        assert re.search(
            r"numactl[ \\\n]+--cpunodebind=0 --membind=0 llama-server",
            llamaplan.export(found, form),
        )
    with pytest.raises(InputError, match="numactl"):
        llamaplan.export(found, "preset")


@pytest.mark.parametrize(
    ("engine", "keeps_pages"), [("llama.cpp", "--no-repack"), (IK, "GGML_CUDA_NO_PINNED")]
)
def test_a_larger_share_is_spread_by_mapped_pages(engine, keeps_pages):
    found = plan("glm-4.7:Q5_K_M", machine=machine_with("RTX 3090", **XEONS), engine=engine)
    assert not lever(found, "one socket").is_on
    assert (found.command[0], found.settings.numa, found.settings.load_mode) == (
        "llama-server",
        "distribute",
        "mmap",
    )
    assert keeps_pages in (*found.command, *dict(found.environment))
    assert any("drop_caches" in note for note in found.notes)


@pytest.mark.parametrize(
    ("model", "system"), [("gpt-oss-20b", "linux"), ("gpt-oss-120b", "windows")]
)
def test_no_numactl_where_the_host_is_idle_or_has_none(model, system):
    assert (
        plan(model, machine=machine_with("RTX 3090", **XEONS, os=system)).command[0]
        == "llama-server"
    )


@pytest.mark.parametrize(
    "launcher", ["numactl -N 0 -m 1", "numactl -N 0", "numactl --interleave=all"]
)
def test_any_other_numactl_is_said_to_be_left_out(launcher):
    command = f"{launcher} llama-server -c 4096"
    assert "launcher_left_out" in codes(
        predict("gpt-oss-20b", command=command, machine=machine_with(**XEONS))
    )


# Paging


@pytest.mark.parametrize(
    ("engine", "keeps_pages"), [("llama.cpp", "--no-repack"), (IK, "GGML_CUDA_NO_PINNED")]
)
def test_only_with_a_disk_does_a_model_larger_than_ram_fit(engine, keeps_pages):
    def with_disk(disk):
        machine = machine_with("RTX 3060 12GB", ram="32GB DDR5-5600", disk=disk)
        return plan("gpt-oss-120b", machine=machine, engine=engine)

    with pytest.raises(DoesNotFitError, match="--disk"):
        with_disk(None)
    found = with_disk("NVMe 7GB/s")
    assert found.fits
    assert lever(found, "paging").is_on
    assert found.settings.load_mode == "mmap"
    assert keeps_pages in (*found.command, *dict(found.environment))
    held_mib = sum(row.weights_mib + row.paged_mib for row in found.memory)
    assert held_mib == pytest.approx(model_named("gpt-oss-120b").size_bytes / 2**20, rel=0.001)
    assert found.speed[-1].tg.high > 9 * found.speed[-1].tg.low
    assert tg(with_disk("SATA SSD")) < tg(found) / 5
    assert "paged" in codes(found)


def test_a_disk_changes_nothing_that_fits_and_saves_no_flags_that_copy_the_weights():
    with_disk = replace(CARD, disk=machine_with(disk="NVMe").disk)
    assert (
        plan("gpt-oss-120b", machine=with_disk).command
        == plan("gpt-oss-120b", machine=CARD).command
    )
    for flags, fits in (("", True), ("-lm none", False), ("--mlock", False)):
        found = predict("kimi-k2", f"-c 4096 -cmoe {flags}", machine=with_disk)
        assert (found.fits, "cannot_page" in codes(found)) == (fits, not fits)


@pytest.mark.parametrize(
    ("typed", "read_gbs"),
    [
        ("NVMe 7GB/s", 7),
        ("Samsung 990 Pro 2TB NVMe 7,450 MB/s", 7.45),
        ("nvme 3,5 gb/s", 3.5),
        ("PCIe 4.0 x4 NVMe 1TB", 7),
        ("M.2 SATA SSD", 0.55),
        ("7200rpm HDD", 0.18),
        ("2.5GB/s", 2.5),
    ],
)
def test_a_disk_is_read_as_people_type_it_and_survives_a_machine_file(typed, read_gbs, tmp_path):
    machine = machine_with(disk=typed)
    assert machine.disk.read_gbs == pytest.approx(read_gbs)
    assert llamaplan.load_machine(llamaplan.save_machine(machine, tmp_path / "m.toml")) == machine


@pytest.mark.parametrize(
    "typed", ["", "fast", "NVMe 7", "NVMe 7GB", "SATA 6Gb/s", "NVMe 7000GB/s", "0MB/s"]
)
def test_a_disk_without_a_clear_rate_is_refused(typed):
    with pytest.raises(InputError, match="GB/s"):
        machine_with(disk=typed)


def test_compare_shows_each_lever_on_and_off(capsys):
    assert run(["compare", "qwen3.8-27b", "qwen3.6-35b-a3b:Q8_0", "--gpu", "2x RTX 3060 12GB"]) == 0
    shown = capsys.readouterr().out
    for name, state in (("tensor split", "on"), ("speculation", "on"), ("expert cache", "off")):
        assert re.search(rf"{name} +{state}( +[\d,.]+){{4}}", shown)
