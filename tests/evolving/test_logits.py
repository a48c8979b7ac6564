import re
import struct

import pytest

from llamaplan.domain import Settings
from llamaplan.engine import probe_build
from llamaplan.engine.perplexity import Passage, mean_kl, save_logits
from llamaplan.engine.process import run
from llamaplan.engine.sample_text import sample_text
from llamaplan.model import synthetic_model, write_stand_in

PASSAGE = Passage(context=256, chunks=1, micro_batch=256)


@pytest.fixture
def save(engine_folder, tmp_path):
    (tmp_path / "text").write_text(sample_text()[:2000])
    write_stand_in(synthetic_model(blocks=2), tmp_path / "m.gguf", filled=True)
    build = probe_build(engine_folder)

    def save(name, **settings):
        own = Settings(threads=1, fit=False, extra=("--jinja",), slots=2, **settings)
        files = tmp_path / "m.gguf", own, tmp_path / "text", PASSAGE, tmp_path / name
        return save_logits(build, *files, limit_s=60)

    return save


def test_the_divergence_is_the_one_that_the_engine_prints(save, engine_folder, tmp_path):
    assert save("exact").ok
    assert save("bent", environment=(("LLAMA_ARG_ROPE_FREQ_BASE", "10"),)).ok
    command = [
        *(engine_folder / "llama-perplexity", "-m", tmp_path / "m.gguf", "-t", "1", "-fit", "off"),
        *("-c", "256", "-b", "256", "--rope-freq-base", "10"),
        *("--kl-divergence", "--kl-divergence-base", tmp_path / "exact"),
    ]
    # Its logger often loses the end.
    outputs = (run(command, limit_s=60).stdout for _ in range(30))
    printed = next(m[1] for out in outputs if (m := re.search(r"Mean +KLD: +([\d.]+)", out)))
    assert float(printed) > 5e-5
    assert mean_kl(tmp_path / "exact", tmp_path / "bent") == pytest.approx(
        float(printed), abs=1.5e-6
    )
    assert mean_kl(tmp_path / "exact", tmp_path / "exact") == 0
    (tmp_path / "cut").write_bytes((tmp_path / "exact").read_bytes()[:-2])
    assert mean_kl(tmp_path / "exact", tmp_path / "cut") is None


def test_nan_logits_fail(save, tmp_path):
    weights = (tmp_path / "m.gguf").read_bytes()
    ones, nans = struct.pack("<f", 1) * 256, struct.pack("<f", float("nan")) * 256
    head, _, tail = weights.rpartition(ones)  # the last block's last norm
    (tmp_path / "m.gguf").write_bytes(head + nans + tail)
    done = save("nan")
    assert (done.outcome, done.message) == ("bad_output", "its logits hold NaN or infinity")
