import os

import pytest
from marks import needs_links

from llamaplan.domain import InputError
from llamaplan.evolving.changes import read_changes
from llamaplan.evolving.checkout import copy_checkout
from llamaplan.evolving.recipe import parse_recipe, refuse_mentions


@pytest.mark.parametrize(
    ("command", "steps"),
    [
        ("cmake -B b && make -C b", [["cmake", "-B", "b", "-DX"], ["make", "-C", "b"]]),
        ("prepare \\\n && make {options} all", [["prepare"], ["make", "-DX", "all"]]),
        ("cmake '-DA=75;86' \"-DB=x && y\"", [["cmake", "-DA=75;86", "-DB=x && y", "-DX"]]),
    ],
)
def test_options_go_to_their_mark_or_end_the_first_step(command, steps):
    assert parse_recipe(command).with_options(["-DX"]) == steps


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("", "empty step"),
        ("make &&", "empty step"),
        ("make -j$(nproc)", "needs a shell"),
        ("make | tee log", "needs a shell"),
        ("make 2>&1", "needs a shell"),
        ("cmake .; make", "needs a shell"),
        ("cmake .&&make", "needs a shell"),
        ("cd build && make", "cannot use cd"),
        ("CC=clang make", "Put env before"),
        ("make X={options}", "word of its own"),
        ("make 'all", "cannot be split"),
    ],
)
def test_what_needs_a_shell_is_refused(command, cause):
    with pytest.raises(InputError, match=cause):
        parse_recipe(command)


@needs_links
def test_the_source_is_refused_under_any_name(tmp_path, monkeypatch):
    source = tmp_path / "engine"
    source.mkdir()
    (tmp_path / "alias").symlink_to(source)
    monkeypatch.setenv("HOME", str(tmp_path))
    for word in (f"{source}", f"-B{source}/build", f"-DOUT={tmp_path}/alias/bin", "~/engine"):
        with pytest.raises(InputError, match="names the source folder"):
            refuse_mentions(source, ["cmake", word])
    refuse_mentions(source, ["-S", ".", f"-DDEPS={source}-deps", "engine"])


def test_a_file_that_is_no_diff_is_refused(tmp_path):
    (tmp_path / "notes.patch").write_text("make it faster\n")
    with pytest.raises(InputError, match="not a unified diff"):
        read_changes([], [tmp_path / "notes.patch"])
    with pytest.raises(InputError, match="Cannot read the patch"):
        read_changes([], [tmp_path / "missing.patch"])


@needs_links
def test_nothing_in_the_copy_leads_back_to_the_checkout(tmp_path):
    source, copy = tmp_path / "engine", tmp_path / "copy"
    kept = ["CMakeLists.txt", "src/a.c", "build-docs.sh", "cmake/build-info.cmake"]
    dropped = [".git", "build/bin/tool", "out/CMakeCache.txt", "out/a", "src/a.o"]
    built_in_place = ["CMakeCache.txt", "CMakeFiles/rules", "Makefile"]
    for name in [*kept, *dropped, *built_in_place, "../vendor/v.h"]:
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_text(name)
    (source / "absolute").symlink_to(source / "src")
    (source / "roundabout.c").symlink_to("../engine/src/a.c")
    (source / "parent").symlink_to("..")
    (source / "vendor").symlink_to("../vendor")
    (tmp_path / "vendor/back").symlink_to(source / "src")
    with (source / "model.gguf").open("wb") as weights:
        weights.truncate(2**30)

    copy_checkout(source, copy)

    paths = list(copy.rglob("*"))
    assert all(path.resolve().is_relative_to(copy) for path in paths)
    files = {os.path.relpath(path, copy) for path in paths if path.is_file()}
    assert files == {*kept, "roundabout.c", "vendor/v.h"}
    assert (copy / "absolute/a.c").read_text() == (copy / "vendor/back/a.c").read_text()
