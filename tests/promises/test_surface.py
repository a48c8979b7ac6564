"""A program written against any release keeps working."""

import json
from pathlib import Path

import pytest
from promises import surface

RELEASES = sorted((Path(__file__).parents[1] / "data" / "released").iterdir())
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def released(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return json.loads((request.param / "surface.json").read_text("utf-8"))


def breaks(old, new):
    yield from (f"{name} is gone" for name in old["members"] if name not in new["members"])
    before, now = old.get("parameters", []), new.get("parameters", [])
    yield from (f"{parameter} has changed" for parameter in before if parameter not in now)
    yield from (
        f"{p[0]} is new and required" for p in now if p[2] == "required" and p not in before
    )
    if any(was != now_is for was, now_is in zip(before, now, strict=False) if was[1] in POSITIONAL):
        yield "the order of the parameters has changed"


def lost(old, new):
    missing = {name: sorted(set(kept) - set(new.get(name, ()))) for name, kept in old.items()}
    return {name: gone for name, gone in missing.items() if gone}


def test_the_librarys_names_fields_and_signatures_stay(released):
    assert [
        f"{route}: {fault}"
        for route, old in released["library"].items()
        for fault in breaks(old, surface.described(surface.reached(route)))
    ] == []


def test_a_reordered_renamed_or_required_parameter_counts_as_a_break():
    old = surface.described(lambda model, flags=(): None)
    assert not list(breaks(old, surface.described(lambda model, flags=(), *, users=1: None)))
    for changed in (
        lambda model, users=1, flags=(): None,
        lambda model, words=(): None,
        lambda model, flags=(), *, users: None,
        lambda model, flags="": None,
    ):
        assert list(breaks(old, surface.described(changed)))


def test_commands_and_their_options_stay(released):
    assert lost(released["commands"], surface.commands()) == {}


def test_json_keys_stay(released):
    answers = surface.described_answers() | surface.slow_answers()
    assert lost(released["described"], surface.keys_of(answers)) == {}


def test_the_keys_of_measurements_and_routes_stay(released, engine_folder):
    answers = surface.measured_answers(engine_folder)
    assert lost(released["measured"], surface.keys_of(answers)) == {}
