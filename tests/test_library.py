"""Arguments as programs really pass them."""

import pytest

import llamaplan
from llamaplan import Experiment, InputError, Workload, describe_machine
from llamaplan.basics.text import decode

MODEL, DESKTOP = "gpt-oss-20b", describe_machine(ram="64GB", gpus=["RTX 3090"])


def test_one_text_stands_for_a_list_of_it():
    remote = "10.0.0.2:50052 RTX 3060"
    assert describe_machine(ram="64GB", gpus="RTX 3090") == DESKTOP
    assert describe_machine(rpc=remote) == describe_machine(rpc=[remote])
    rows = llamaplan.compare(MODEL, quants="Q8_0", changes="gpu=RTX 3060", machine=DESKTOP).rows
    assert [(row.model.label, row.change) for row in rows] == [
        ("gpt-oss-20b:Q8_0", ""),
        ("gpt-oss-20b:Q8_0", "gpu=RTX 3060"),
    ]
    with pytest.raises(InputError, match="the id 'abc'"):
        llamaplan.list_measurements("abc")


def test_lengths_may_be_written_as_on_the_command_line():
    assert Workload("chat", "64k", "1,024", 128.0, "0,8k") == Workload(
        "chat", 65536, 1024, 128, (0, 8192)
    )
    assert Workload(depths=4096).depths == Workload(depths=["4k"]).depths == (4096,)
    assert Experiment(512, "8,16", context="1k") == Experiment((512,), (8, 16), context=1024)
    with pytest.raises(InputError, match="'long' is not a token count"):
        Workload(context="long")


@pytest.mark.parametrize("verb", [llamaplan.plan, llamaplan.predict, llamaplan.compare])
def test_a_presets_name_is_a_workload_and_a_machines_name_is_explained(verb):
    assert verb(MODEL, machine=DESKTOP, workload="chat") == verb(
        MODEL, machine=DESKTOP, workload=Workload("chat")
    )
    with pytest.raises(InputError, match="'talk' is not a workload"):
        verb(MODEL, machine=DESKTOP, workload="talk")
    with pytest.raises(InputError, match="load_machine"):
        verb(MODEL, machine="rig.toml")


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
@pytest.mark.parametrize(
    "text", ["{}", 'name = "Büro"', "\x1b[34m0.01\x1b[0m 9.5 ± 0.1\r\n“a” – b\n"]
)
def test_text_reads_the_same_however_it_was_saved(text, encoding):
    assert decode(text.encode(encoding)) == text
