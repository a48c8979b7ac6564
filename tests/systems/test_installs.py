"""`llamaplan engine`, and its installs, against a local server and a local channel."""

import asyncio
import hashlib
import io
import json
import os
import sys
import tarfile
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from fakes.programs import write_program
from fakes.rigs import DESKTOP, RTX_3090, fake_nvml, write_engine

from llamaplan import EngineError, describe_machine, install_engine, list_engines, plan
from llamaplan.cli.app import run
from llamaplan.engine import default_folder, probe_build
from llamaplan.engine.install import newest_packages
from llamaplan.engine.locate import releases_folder
from llamaplan.engine.release_choice import Target, choose_files, this_target
from llamaplan.machine.detection.nvml import NvidiaCard

NAMES = [
    *(f"llama-b9-bin-{name}.tar.gz" for name in ("macos-arm64", "macos-x64", "ubuntu-x64")),
    *(f"llama-b9-bin-ubuntu-{name}.tar.gz" for name in ("arm64", "vulkan-x64", "rocm-7.2-x64")),
    *(f"llama-b9-bin-win-{name}-x64.zip" for name in ("cpu", "vulkan", "hip-radeon", "sycl")),
    *(f"{a}-bin-win-cuda-{v}-x64.zip" for a in ("llama-b9", "cudart-llama") for v in (12.4, 13.4)),
    *(f"{a}llama-b9-bin-ubuntu-cuda-12.8-x64.tar.gz" for a in ("", "cudart-")),
    *("llama-b9-bin-macos-arm64-kleidiai.tar.gz", "llama-b9-xcframework.zip"),
]


def card(capability, driver):
    return NvidiaCard("NVIDIA", "", 1, 1, None, None, None, capability, driver)


@pytest.mark.parametrize(
    ("target", "chosen"),
    [
        (Target("win", "x64", (card((8, 9), (13, 4)),)), "win-cuda-13.4-x64"),
        (Target("win", "x64", (card((8, 9), (13, 0)),)), "win-cuda-12.4-x64"),
        (Target("win", "x64", (card((8, 6), (13, 4)), card((6, 1), (13, 4)))), "win-cuda-12.4-x64"),
        (Target("win", "x64", (card((12, 0), (13, 0)),)), "win-cuda-13.4-x64"),
        (Target("win", "x64", (card((12, 0), (12, 9)),)), "win-vulkan-x64"),
        (Target("win", "x64", (card((6, 1), (11, 4)),)), "win-vulkan-x64"),
        (Target("ubuntu", "x64", (card((7, 0), (13, 0)),)), "ubuntu-cuda-12.8-x64"),
        (Target("ubuntu", "x64", has_gpu_driver=True), "ubuntu-vulkan-x64"),
        (Target("ubuntu", "arm64", has_gpu_driver=True), "ubuntu-arm64"),
        (Target("ubuntu", "x64"), "ubuntu-x64"),
        (Target("macos", "arm64"), "macos-arm64"),
    ],
)
def test_the_files_that_suit_a_machine(target, chosen):
    files = next(filter(None, (choose_files(NAMES, target, one) for one in target.backends)))
    assert [f"-bin-{chosen}." in name for name in files] == [True] * (1 + ("cuda" in chosen))


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture
def github(tmp_path, monkeypatch):
    """Serves two releases for a machine with a 3090. The newer one's runtime is not up yet."""
    monkeypatch.setitem(sys.modules, "pynvml", fake_nvml(RTX_3090))
    monkeypatch.setenv("PATH", str(tmp_path / "nowhere"))
    root, target = tmp_path / "site", this_target()
    root.mkdir()
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=root))
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setenv("LLAMAPLAN_RELEASES_URL", f"{url}/releases")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    ending = f"bin-{target.system}-cuda-12.4-{target.architecture}"
    ending += ".zip" if sys.platform == "win32" else ".tar.gz"

    def packed(name, paths, inside):
        if name.endswith(".zip"):
            with zipfile.ZipFile(root / name, "w") as archive:
                for path in paths:
                    archive.write(path, path.name)
        else:
            with tarfile.open(root / name, "w:gz") as archive:
                for path in paths:
                    archive.add(path, f"{inside}/{path.name}")
        return listed(name)

    def listed(name):
        data = (root / name).read_bytes()
        digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
        address = f"{url}/{name}"
        return {"name": name, "size": len(data), "digest": digest, "browser_download_url": address}

    def publish(*assets):
        newer = [asset | {"name": asset["name"].replace("b9", "b10")} for asset in assets[:1]]
        releases = [{"tag_name": "b10", "assets": newer}, {"tag_name": "b9", "assets": assets}]
        (root / "releases").write_text(json.dumps(releases))

    (tmp_path / "cudart64_12.dll").write_bytes(os.urandom(3 * 2**20))
    built = write_engine(tmp_path / "built", [RTX_3090])
    engine = packed(f"llama-b9-{ending}", list(built.iterdir()), "llama-b9")
    runtime = packed(f"cudart-llama-{ending}", [tmp_path / "cudart64_12.dll"], "cudart")
    publish(engine, runtime)
    yield SimpleNamespace(**locals())
    server.shutdown()
    server.server_close()


def test_a_release_is_installed_with_its_runtime_and_becomes_the_default(github, llamaplan):
    updates = []
    engine = install_engine(progress=updates.append)
    assert engine.folder == default_folder() and "llama-b9-" in engine.folder.name
    assert (engine.folder / "cudart64_12.dll").stat().st_size == 3 * 2**20
    assert any("cudart" in update.text and 0 < update.done < 1 for update in updates if update.done)
    (listed,) = llamaplan("engine")[1]["engines"]
    assert (listed["default"], listed["warnings"]) == (True, [])
    assert "CUDA" in listed["backends"]
    assert listed["devices"] == ["CUDA0: NVIDIA GeForce RTX 3090"]
    (github.root / github.runtime["name"]).unlink()
    assert llamaplan("engine", "install")[1]["folder"] == str(engine.folder)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"digest": f"sha256:{'0' * 64}"}, "does not have its published digest"),
        ({"digest": None}, "No digest"),
        ({"size": 10}, "does not have its published digest"),
        ({"browser_download_url": "nowhere"}, "Cannot fetch"),
    ],
)
def test_a_download_that_is_not_whole_installs_nothing(github, change, cause):
    github.publish(github.engine, github.runtime | change)
    with pytest.raises(EngineError, match=cause):
        install_engine()
    assert default_folder() is None and not list(releases_folder().iterdir())


def test_a_release_that_does_not_run_is_removed(github, tmp_path):
    broken = write_program(tmp_path, "llama-server", "raise SystemExit('GLIBC_2.38 not found')")
    github.publish(github.packed(github.engine["name"], [broken], "x"), github.runtime)
    with pytest.raises(EngineError, match=r"does not run here.*GLIBC_2\.38"):
        install_engine()
    assert default_folder() is None


@pytest.mark.skipif(sys.platform == "win32", reason="its releases are zips, which cannot")
def test_an_archive_cannot_write_outside_its_folder(github):
    with tarfile.open(github.root / github.engine["name"], "w:gz") as archive:
        archive.addfile(tarfile.TarInfo("../../escaped"), io.BytesIO())
    github.publish(github.listed(github.engine["name"]), github.runtime)
    with pytest.raises(EngineError, match="leads out of its folder"):
        install_engine()
    assert not list(releases_folder().parent.rglob("escaped"))


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [(["--build", 7], 2, "no release b7"), (["--backend", "sycl"], 2, "no sycl release")],
)
def test_what_is_not_on_offer_gets_a_message(github, llamaplan, options, status, cause):
    got, answer = llamaplan("engine", "install", *options)
    assert got == status and cause in answer["error"]["message"]


def test_the_list_names_each_engines_faults(rig, tmp_path, monkeypatch, capsys):
    blind = rig(DESKTOP, [], driver=fake_nvml(RTX_3090), tools=["llama-server"])
    (broken := tmp_path / "broken").mkdir()
    write_program(broken, "llama-server", "raise SystemExit('libcudart.so.12: not found')")
    monkeypatch.setenv("PATH", str(blind))
    assert run(["engine", "--engine", str(broken)]) == 0
    text = " ".join(capsys.readouterr().out.split())
    faults = ("libcudart.so.12", "on PATH: the default", "RTX 3090, which", "no llama-bench")
    assert [fault for fault in faults if fault not in text] == []


def test_llama_on_path_is_an_engine_only_if_it_answers_as_one(tmp_path, monkeypatch):
    write_program(tmp_path, "llama", "print('a file manager')")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert list_engines() == []
    monkeypatch.setenv("PATH", str(write_engine(tmp_path / "real", tools=["llama"])))
    assert [engine.is_default for engine in list_engines()] == [True]


def test_a_local_engines_slow_code_does_not_colour_a_described_machine(tmp_path):
    fast = probe_build(write_engine(tmp_path))
    machine = describe_machine(cpu="EPYC 9554", ram="128GB", gpus=["none"])
    slow, usual = (
        plan("gpt-oss-20b:MXFP4", machine=machine, engine=build)
        for build in (replace(fast, cpu_features=("SSE3",)), fast)
    )
    assert slow.speed == usual.speed and slow.warnings == usual.warnings


@pytest.mark.skipif(sys.platform != "linux", reason="the channel is made for Linux")
@pytest.mark.parametrize(
    ("cards", "build"), [([card((8, 6), (13, 0))], "cuda130"), ([card((6, 1), (13, 0))], "cuda129")]
)
def test_conda_takes_the_newest_version_with_a_cuda_for_the_card(
    tmp_path, monkeypatch, cards, build
):
    def package(name, version, build="0", number=0, depends=()):
        record = {"name": name, "version": version, "build": build, "build_number": number}
        return {f"{name}-{version}-{build}.conda": record | {"depends": list(depends)}}

    packages = package("cuda-version", "12.9") | package("cuda-version", "13.0")
    for version in ("9222", "10500"):
        packages |= package("llama.cpp", version, "cpu")
        packages |= package("llama.cpp", version, "cuda129", 200, ["__cuda", "cuda-version 12.*"])
        packages |= package("llama.cpp", version, "cuda130", 200, ["__cuda", "cuda-version 13.*"])
    (tmp_path / "noarch").mkdir()
    (tmp_path / "noarch/repodata.json").write_text(json.dumps({"packages.conda": packages}))
    monkeypatch.setenv("CONDA_OVERRIDE_CUDA", "13.0")
    records = asyncio.run(newest_packages([tmp_path.as_uri()], cards))
    (engine,) = (record for record in records if record.name.normalized == "llama.cpp")
    assert (str(engine.version), str(engine.build)) == ("10500", build)
