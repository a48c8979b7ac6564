import sys

import pytest
from fakes.rigs import fake_nvml, write_engine

from llamaplan.machine.detection import detect
from llamaplan.model import load_model, write_stand_in


@pytest.fixture(scope="session")
def big_file(tmp_path_factory):
    """gpt-oss-120b's 59 GiB, as a sparse file."""
    path = tmp_path_factory.mktemp("my models") / "gpt-oss 120b.gguf"
    yield write_stand_in(load_model("gpt-oss-120b:MXFP4"), path, filled=False)
    path.unlink()


@pytest.fixture
def rig(tmp_path, tmp_path_factory, monkeypatch):
    """Makes this process see that host and driver, and gives the folder of its engine."""
    for name in ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"):
        monkeypatch.delenv(name, raising=False)

    def make(facts, devices, *, driver=None, **options):
        cards = [device for device in devices if "NVIDIA" in device.description]
        monkeypatch.setitem(sys.modules, "pynvml", driver or fake_nvml(*cards))
        monkeypatch.setattr(detect, "read_host", lambda root: facts)
        options.setdefault("free_ram_mib", facts.ram_gib * 1024 - 2500)
        notes = tmp_path_factory.getbasetemp()
        return write_engine(tmp_path / "my engine", devices, notes=notes, **options)

    return make
