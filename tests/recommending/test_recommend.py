"""What to run: the short list, against full plans of the other files."""

import math
import re
import shlex
from contextlib import suppress
from dataclasses import replace
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from marks import slow

from llamaplan import DoesNotFitError, InputError, Workload, describe_machine, plan, recommend
from llamaplan.cli.app import run
from llamaplan.model import load_model
from llamaplan.model.catalogue.entries import all_entries
from llamaplan.model.quality import _ratings, board_for, estimated_kld
from llamaplan.planning.merit import TurnSpeed, usable_speed
from llamaplan.recommending.files import published_files
from llamaplan.recommending.shortlist import AS_GOOD_WITHIN_KLD, LEAST_BITS

OWNERS = {
    "laptop": {"gpus": "RTX 4060 Laptop", "cpu": "i7-13700H", "ram": "16GB DDR5", "os": "windows"},
    "5070 Ti": {"gpus": "RTX 5070 Ti", "cpu": "Ryzen 7 9700X", "ram": "64GB DDR5-6000"},
    "two 3090s": {"gpus": "2x RTX 3090", "cpu": "5975WX", "ram": "256GB DDR4-3200 8ch"},
    "Strix Halo": {"cpu": "Strix Halo", "ram": "128GB"},
    "Mac": {"cpu": "M4 Pro", "ram": "24GB"},
}
SOME_OWNERS = [pytest.param(name, marks=[] if name == "5070 Ti" else [slow]) for name in OWNERS]
DESKTOP = ("--gpu", "RTX 5070 Ti", "--cpu", "Ryzen 7 9700X", "--ram", "64GB DDR5-6000")
TOLERANCE = 1.03  # of a turn's time


def machine_of(owner):
    return describe_machine(**OWNERS[owner])


@cache
def recommended(owner, task=None):
    return recommend(machine=machine_of(owner), task=task)


def may_fit(owner, task=None):
    """By their size alone, and without ik's quants."""
    machine = machine_of(owner)
    cards_mib = sum(gpu.memory_mib for gpu in machine.gpus if gpu.is_card)
    return [
        file
        for file in published_files(board_for(task))
        if file.memory_bytes < (machine.ram.size_gib * 1024 + cards_mib) * 2**20
    ]


def rivals(owner, task):
    first = recommended(owner, task).choices[0]
    return [
        file for file in may_fit(owner, task) if (file.quality.score or 0) > first.quality.score
    ]


def speed_of(file, owner):
    """None if it does not run there."""
    model = load_model(f"{file.name}:{file.quant}")
    with suppress(DoesNotFitError):
        if not model.ik_only_types:
            return TurnSpeed.of(plan(model, machine=machine_of(owner), engine="llama.cpp"))
    return None


def beats(file, owner, task=None):
    """For a file of higher quality: it is faster, or else clearly better at a usable speed."""
    first, speed = recommended(owner, task).choices[0], speed_of(file, owner)
    if speed is None or not speed.times(1 / TOLERANCE).meets(usable_speed(first.plan.request)):
        return False
    lead_kld = (file.quality.score - first.quality.score) / board_for(task).points_per_kld
    return speed.turn_s * TOLERANCE < first.plan.turn_s or lead_kld > AS_GOOD_WITHIN_KLD


@pytest.mark.parametrize("owner", SOME_OWNERS)
@settings(max_examples=6)
@given(task=st.sampled_from([None, "coding"]), data=st.data())
def test_no_file_that_fits_beats_the_first_choice(owner, task, data):
    assert not beats(data.draw(st.sampled_from(rivals(owner, task))), owner, task)


@slow
@pytest.mark.parametrize("owner", OWNERS)
def test_nor_does_any_of_the_nearest_in_size(owner):
    """Where the search's shortcuts would show first."""
    smallest = sorted(rivals(owner, None), key=lambda file: file.memory_bytes)[:8]
    assert [file.quant for file in smallest if beats(file, owner)] == []


def test_a_faster_file_or_a_better_one_would_be_seen_to_beat_it():
    files = {(file.name, file.quant): file for file in published_files(board_for(None))}
    assert beats(files["gpt-oss-20b", "MXFP4"], "5070 Ti")
    slower = files["gemma-4-31b", "Q5_K_S"]
    assert not beats(slower, "5070 Ti")
    first = recommended("5070 Ti").choices[0]
    own = files[first.model, first.quant]
    assert beats(replace(own, quality=replace(own.quality, score=1500)), "5070 Ti")


def test_no_larger_model_runs_than_the_largest():
    (largest,) = (choice for choice in recommended("5070 Ti").choices if "largest" in choice.roles)
    larger = [f for f in may_fit("5070 Ti") if f.weights.total > largest.parameters]
    speeds = [speed_of(file, "5070 Ti") for file in larger if file.bits >= LEAST_BITS]
    assert speeds and not any(speed and speed.tg_tps >= 2 for speed in speeds)


def test_quants_that_lose_more_than_their_bits_say_are_not_offered(llamaplan):
    assert "Q4_1" not in {file.quant for file in published_files(board_for(None))}
    _, found = llamaplan("compare", "gemma-4-31b", "--quants", "Q4_1,IQ4_XS", "--cpu", "M3 Ultra")
    assert "gemma-4-31b:IQ4_XS" in found["findings"][0]


@pytest.mark.parametrize("owner", SOME_OWNERS)
def test_each_row_is_what_its_role_says(owner):
    found = recommended(owner)
    by_role = {role: choice for choice in found.choices for role in choice.roles}
    first, fastest = by_role["capable"], by_role["fastest"]
    assert found.choices[0] is first and first.plan.speed[-1].tg.tps >= 10
    assert fastest is first or fastest.plan.turn_s < first.plan.turn_s / 1.25
    assert fastest.quality.score >= first.quality.score - 60
    assert by_role["largest"].parameters == max(choice.parameters for choice in found.choices)
    assert (by_role["unrated"].quality.rating, by_role["unrated"].quality.score) == (None, None)
    for choice in found.choices:
        assert choice.plan.fits and choice.plan.command[1] == "-hf" and choice.download_command


def test_a_row_is_the_plan_of_its_file(llamaplan):
    status, found = llamaplan("recommend", *DESKTOP, "--users", 2, "--ctx", "8k")
    first = found["choices"][0]
    label = f"{first['model']}:{first['quant']}"
    _, planned = llamaplan("plan", label, *DESKTOP, "--users", 2, "--ctx", "8k")
    assert status == 0 and first["workload"]["context"] == 16384
    assert planned.keys() <= first.keys() and first["file"] == planned["model"]
    assert (first["command"], first["speed"]) == (planned["command"], planned["speed"])
    assert "LMArena's text board of 2026-08-21" in first["quality"]["source"]


@slow
def test_the_task_chooses_the_board_and_the_workload(llamaplan):
    coding, chat = (llamaplan("recommend", *DESKTOP, "--task", t)[1] for t in ("coding", "chat"))
    first = coding["choices"][0]
    assert (first["model"], first["quality"]["rating"]) == ("qwen3.8-27b", 1595)
    assert chat["choices"][0]["workload"]["prompt_tokens"] == 256
    _, stated = llamaplan("recommend", *DESKTOP, "--task", "chat", "--workload", "agent")
    assert stated["choices"][0]["workload"]["prompt_tokens"] == 875


@slow
def test_no_row_is_slower_than_was_asked():
    found = recommend(machine=machine_of("5070 Ti"), min_tg=120)
    assert min(choice.plan.speed[-1].tg.tps for choice in found.choices) >= 120
    with pytest.raises(DoesNotFitError, match=r"The shortest turn is that of .* Lower --min-tg"):
        recommend(machine=machine_of("Mac"), min_tg=5000)


def test_a_machine_that_nothing_suits_is_told_so():
    slow_box = describe_machine(cpu="i3-4130", ram="8GB DDR3-1333 1ch", gpus="none", cores=1)
    found = recommend(machine=slow_box)
    assert "nothing_usable" in [warning.code for warning in found.warnings]
    assert not any(choice.is_usable for choice in found.choices)
    with pytest.raises(DoesNotFitError, match=r"No model .* fits at a context of 4096k"):
        recommend(machine=slow_box, workload=Workload(context="4m"))


@pytest.mark.parametrize("wrong", [{"task": "poems"}, {"min_tg": -1}, {"min_tg": math.nan}])
def test_bad_input_is_named(wrong):
    with pytest.raises(InputError, match=r"not a task|no speed"):
        recommend(machine=machine_of("Mac"), **wrong)


@slow
def test_every_model_is_listed_once_with_the_unrated_last():
    found = recommend(machine=describe_machine(cpu="M1", ram="8GB"), every_model=True)
    others = [choice for choice in found.choices if not choice.roles]
    assert len({choice.model for choice in others}) == len(others) > 3
    scores = [choice.quality.score or 0 for choice in others]
    assert scores == sorted(scores, reverse=True) and scores[-1] == 0


def test_the_list_has_commands_and_credit_within_80_columns(capsys):
    assert run(["recommend", *DESKTOP, "--ctx", "16k"]) == 0
    *lines, follow_up = capsys.readouterr().out.splitlines()
    commands = [line for line in lines if line.startswith("llama-server -hf")]
    assert len(commands) >= 3 and max(len(line) for line in lines if line not in commands) <= 80
    assert re.search(r"Or \S+: [\d.]+x as fast, for \d+ points less", " ".join(lines))
    assert run(shlex.split(follow_up)[1:]) == 0 and commands[0] in capsys.readouterr().out
    assert "(CC BY 4.0)" in " ".join(" ".join(lines).split())


def test_ratings_are_of_catalogue_entries_and_are_not_borrowed():
    assert {name for name, _ in _ratings()} <= {entry.name for entry in all_entries()}
    ratings = {file.name: file.quality.rating for file in published_files(board_for(None))}
    assert (ratings["qwen3.5-35b-a3b"], ratings["qwen3.6-35b-a3b"]) == (1395, None)


# Llama-3-8B, in llama.cpp's tools/perplexity/README.md
@pytest.mark.parametrize(("bits", "kld"), [(2.4, 0.81), (3.5, 0.14), (4.9, 0.028), (5.7, 0.011)])
def test_the_kld_follows_published_measurements(bits, kld):
    assert 1 / 1.4 < estimated_kld(bits) / kld < 1.4


def test_a_table_on_the_disk_is_not_among_the_bits():
    files = {(file.name, file.quant): file for file in published_files(board_for(None))}
    assert files["qwen3.8-flash-next", "UD-Q2_K_XL"].bits == pytest.approx(3.2, abs=0.05)
    bits = load_model("glm-4.7-flash:Q4_K_M").bits_per_weight
    assert files["glm-4.7-flash", "Q4_K_M"].bits == pytest.approx(bits, rel=0.01)


def test_what_does_not_fit_names_what_does(llamaplan):
    first = recommended("5070 Ti").choices[0]
    status, refused = llamaplan("plan", "kimi-k2:Q4_K_M", *DESKTOP)
    assert status == 3 and f"{first.model}:{first.quant}" in refused["error"]["message"]
    _, compared = llamaplan("compare", "kimi-k2:Q4_K_M", *DESKTOP)
    assert f"{first.model}:{first.quant}" in compared["findings"][-1]
