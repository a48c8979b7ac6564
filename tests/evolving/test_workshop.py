"""Real CMake and a real compiler, on a project of one library and three programs."""

import shutil

import pytest

from llamaplan.engine.process import run
from llamaplan.evolving import Change, Patch
from llamaplan.evolving.builder import Builder
from llamaplan.evolving.products import library_variables
from llamaplan.evolving.recipe import parse_recipe
from llamaplan.evolving.results import RejectedError

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ("cmake", "make", "cc", "git"))), reason="no build tools"
)

FILES = {
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.14)
        set(CMAKE_C_COMPILER_FORCED ON)
        project(tiny C)
        option(NATIVE "" OFF)
        option(WIDE "its default depends on another option" ${NATIVE})
        add_library(kernel SHARED kernel.c)
        target_compile_definitions(kernel PRIVATE WIDE=$<BOOL:${WIDE}>)
        add_executable(llama-bench main.c)
        target_link_libraries(llama-bench kernel)
        file(WRITE ${CMAKE_BINARY_DIR}/llama-server "")
        file(WRITE ${CMAKE_BINARY_DIR}/llama-perplexity "")
        set_property(TARGET llama-bench PROPERTY C_COMPILER_LAUNCHER ${CMAKE_SOURCE_DIR}/count)
    """,
    "kernel.c": "int kernel(void) { return 10 + WIDE; }\n",
    "main.c": "int kernel(void); int main(void) { return kernel(); }\n",
}


def kernel_patch(body):
    diff = f"--- a/kernel.c\n+++ b/kernel.c\n@@ -1 +1 @@\n-{FILES['kernel.c']}+{body}\n"
    return Change(patches=(Patch("kernel.patch", diff.encode()),))


def test_builds_are_incremental_and_each_runs_its_own_library(tmp_path, monkeypatch):
    source, scratch, compiled = tmp_path / "source", tmp_path / "scratch", tmp_path / "compiled"
    source.mkdir()
    scratch.mkdir()
    for name, text in (FILES | {"count": f'#!/bin/sh\necho >> {compiled}\nexec "$@"\n'}).items():
        (source / name).write_text(text)
    (source / "count").chmod(0o755)
    builder = Builder(scratch, source, parse_recipe("cmake -B out && cmake --build out"), 60)

    native = builder.build(Change(options=("-DNATIVE=ON",)))
    with pytest.raises(RejectedError, match=r"^kernel\.c:1:.*error") as broken:
        builder.build(kernel_patch("int kernel(void) { return }"))
    patched = builder.build(kernel_patch("int kernel(void) { return 20 + WIDE; }"))
    commented = builder.build(kernel_patch(FILES["kernel.c"].strip() + " /* fast */"))

    def answer(built):
        with builder.mounted(built):
            variables = library_variables(builder.site, ())
            return run([builder.tools / "llama-bench"], limit_s=10, variables=variables).returncode

    # As when the user's own build is on their library path.
    monkeypatch.setenv("LD_LIBRARY_PATH", str(shutil.copytree(native.tree / "out", tmp_path / "l")))
    assert [answer(built) for built in (builder.unchanged, native, patched)] == [10, 11, 20]
    assert broken.value.verdict == "does_not_build"
    assert commented.fingerprint == builder.unchanged.fingerprint != patched.fingerprint
    assert compiled.read_text() == "\n"  # main.c, once
