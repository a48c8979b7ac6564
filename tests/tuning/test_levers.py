"""The levers as knobs of the search."""

from dataclasses import replace

import pytest
from marks import slow
from searches import HONEST, new_pool, searched, simulated
from simulated_truths import Cliff

from llamaplan.cost.memory.totals import memory_of
from llamaplan.dialects import named_build, server_flags
from llamaplan.dialects.expert_cache import SIZE_FLAG
from llamaplan.domain import Workload
from llamaplan.planning import plan_with_levers
from llamaplan.tuning.candidates import CandidatePool
from llamaplan.tuning.findings import lever_notes
from llamaplan.tuning.lever_space import Drafts, Levers
from llamaplan.tuning.verdict import short_label

BUILD = named_build("llama.cpp")
CACHING = replace(BUILD, server_options=frozenset({SIZE_FLAG}))
DENSE = {"model": "qwen3.8-27b:Q4_K_M", "gpus": ("RTX 3090",), "build": BUILD}
TURN = Workload("agent", 8192, 256, 512, (1024,))
MACHINES = {
    "drafts": DENSE,
    "split_mode": {**DENSE, "model": "llama-3.3-70b:Q4_K_M", "gpus": ("2x RTX 3090",)},
    "expert_cache": {"model": "qwen3.6-35b-a3b:UD-Q4_K_M", "gpus": ("RTX 3060",), "build": CACHING},
    "one_socket": {"gpus": (), "cpu": "2x Xeon Gold 6252", "ram": "384GB DDR4-2933 12ch"},
}


def offered(pool, name):
    return next((knob.values for knob in pool.spaces[0].knobs if knob.name == name), ())


def flags_of(pool, candidate):
    return " ".join(server_flags(pool.finished(candidate).settings, BUILD))


@pytest.mark.parametrize("lever", MACHINES)
def test_the_search_starts_from_the_plans_levers_and_each_value_reaches_the_command(lever):
    pool = new_pool(workload=TURN, **MACHINES[lever])
    plan = plan_with_levers(replace(pool.task, names_file=True))
    assert Levers.of(pool.plans[0].layout) == Levers.of(plan.layout)
    assert pool.plans[0].layout.threads == plan.layout.threads
    assert len(offered(pool, lever)) > 1
    for value in offered(pool, lever):
        finished = pool.finished(pool.changed(pool.plans[0], **{lever: value}))
        assert getattr(Levers.of(finished), lever) == value
        assert memory_of(finished).fits


@slow
@pytest.mark.parametrize("lever", ["drafts", "split_mode", "expert_cache"])
@pytest.mark.parametrize("gains", [True, False])
def test_a_lever_is_on_where_it_measures_faster(lever, gains):
    pool, off = new_pool(workload=TURN, **MACHINES[lever]), getattr(Levers(), lever)
    cliff = Cliff(lever, lambda value: (value == off) == gains, 3.0, ("tg",))
    search = searched(simulated(replace(HONEST, cliffs=(cliff,))), pool, most_runs=12)
    winner = search.strategy.finalists()[0]
    assert (winner.choices[lever] != off) == gains
    labels = {
        a.candidate: short_label(search.scheduler, a.candidate) for a in search.scheduler.attempts
    }
    on, plain = (
        {text for c, text in labels.items() if (c.choices[lever] == off) == is_off}
        for is_off in (False, True)
    )
    flag = {"drafts": "--spec-type", "split_mode": "-sm", "expert_cache": "--moe-cache-mib"}[lever]
    assert all(flag in text for text in on) and not any(flag in text for text in plain)
    assert any(f"is {'on' if gains else 'off'}, after" in n for n in lever_notes(search, winner))


@slow
def test_the_length_of_drafts_follows_the_measured_acceptance():
    def length(odds):
        truth = replace(HONEST, acceptance_odds={"mtp": odds, "ngram": 0.1})
        search = searched(simulated(truth), new_pool(workload=TURN, **DENSE), most_runs=10)
        return search.strategy.finalists()[0].choices["drafts"].tokens

    assert length(0.3) <= 3 < length(10)


def test_drafts_that_the_flags_ask_for_stay():
    def drafts(flags, workload=TURN):
        return offered(new_pool(flags, workload=workload, **DENSE), "drafts")

    assert {each and each.kind for each in drafts("")} == {None, "mtp", "ngram"}
    assert {each.kind for each in drafts("--spec-type draft-mtp")} == {"mtp"}
    assert drafts("--spec-type draft-mtp --spec-draft-n-max 5") == ()
    assert drafts("--spec-type none") == drafts("", replace(TURN, speculate="off")) == ()


def test_a_draft_file_named_alone_is_used_or_left_out():
    pool = new_pool("-md small.gguf --jinja", workload=TURN, **DENSE)
    used, unused = (pool.changed(pool.plans[0], drafts=d) for d in (Drafts("draft", 2), None))
    assert "-md small.gguf --jinja --spec-type draft-simple --spec-draft-n-max 2" in flags_of(
        pool, used
    )
    assert "-md" not in flags_of(pool, unused)
    assert "--jinja" in flags_of(pool, unused)


def test_random_weights_are_offered_no_lever_that_depends_on_the_text():
    def stand_in(lever):
        task = new_pool(workload=TURN, **MACHINES[lever]).task
        return offered(CandidatePool([task], has_real_weights=False), lever)

    assert {each and each.kind for each in stand_in("drafts")} == {None, "mtp"}
    assert stand_in("expert_cache") == ()
