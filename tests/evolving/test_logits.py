import re
import struct

import pytest

from llamaplan.domain import Settings
from llamaplan.engine import probe_build
from llamaplan.engine.jobs import EngineJob
from llamaplan.engine.perplexity import Passage, mean_kl, save_logits
from llamaplan.engine.process import run
from llamaplan.engine.sample_text import sample_text
from llamaplan.model import synthetic_model, write_stand_in

PASSAGE = Passage(context=256, chunks=1, micro_batch=256)


def set_last_norm(path, value):
    head, _, tail = path.read_bytes().rpartition(struct.pack("<f", 1) * 256)
    path.write_bytes(head + struct.pack("<f", value) * 256 + tail)


@pytest.fixture
def save(engine_folder, tmp_path):
    (tmp_path / "text").write_text(sample_text()[:2000])
    write_stand_in(synthetic_model(blocks=2), tmp_path / "m.gguf", filled=True)
    build = probe_build(engine_folder)

    def save(name):
        own = Settings(threads=1, fit=False, extra=("--jinja",), slots=2)
        job = EngineJob(build, tmp_path / "m.gguf", own, limit_s=60)
        return save_logits(job, tmp_path / "text", PASSAGE, tmp_path / name)

    return save


def test_the_divergence_is_the_one_that_the_engine_prints(save, engine_folder, tmp_path):
    assert save("exact").ok
    set_last_norm(tmp_path / "m.gguf", 2)
    assert save("bent").ok
    command = [
        *(engine_folder / "llama-perplexity", "-m", tmp_path / "m.gguf", "-t", "1"),
        *("-c", "256", "-b", "256"),
        *("--kl-divergence", "--kl-divergence-base", tmp_path / "exact"),
    ]
    # Its logger often loses the end.
    outputs = (run(command, limit_s=60).stdout for _ in range(30))
    printed = next(m[1] for out in outputs if (m := re.search(r"Mean +KLD: +([\d.]+)", out)))
    assert float(printed) > 5e-5
    assert mean_kl(tmp_path / "exact", tmp_path / "bent") == pytest.approx(float(printed), rel=0.02)
    assert mean_kl(tmp_path / "exact", tmp_path / "exact") == 0
    (tmp_path / "cut").write_bytes((tmp_path / "exact").read_bytes()[:-2])
    assert mean_kl(tmp_path / "exact", tmp_path / "cut") is None


def test_nan_logits_fail(save, tmp_path):
    set_last_norm(tmp_path / "m.gguf", float("nan"))
    done = save("nan")
    assert (done.outcome, done.message.partition(";")[0]) == (
        "bad_output",
        "its logits hold NaN or infinity",
    )
