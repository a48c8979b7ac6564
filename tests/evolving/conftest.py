"""A checkout whose build writes wrappers around the real engine.

The logits are the real engine's. The speed is the product of the settings in speed.conf, so that
verdicts do not depend on how busy the machine is; BENCH=real runs the real llama-bench instead.
"""

import difflib
import sys

import pytest

from llamaplan.model import synthetic_model, write_stand_in

SOURCES = {
    "speed.conf": "KERNEL=100\n#\n#\n#\n#\n#\n#\n#\nFUSION=100\n",
    "output.conf": "BATCHED=\nSINGLE=\n",
    "README": "An engine.\n",
    "build.sh": r"""set -e
NATIVE=100 BENCH=fake NAP=0
. ./speed.conf; . ./output.conf; eval "$@"
sleep $NAP
mkdir -p "$PWD/build/bin"; cd "$PWD/build/bin"; date > ../../data/stamp
tool() { printf '#!/bin/sh\n%s\n' "$2" > $1; chmod +x $1; }
tool llama-server "exec $ENGINE/llama-server \"\$@\""
tool llama-perplexity "case \"\$*\" in *'-ub 1 '*) X='$SINGLE';; *) X='$BATCHED';; esac
exec $ENGINE/llama-perplexity \"\$@\" \$X"
TPS=$((KERNEL * FUSION * NATIVE / 1000))
ROW='{"n_prompt": %s, "n_gen": %s, "samples_ts": [%s]}\n'
case $BENCH in
fake) tool llama-bench "[ \$1 = --help ] || echo $TPS >> $JOURNAL
printf '$ROW' 32 0 $TPS 0 8 $TPS";;
real) tool llama-bench "exec $ENGINE/llama-bench \"\$@\" # $NATIVE";;
*) tool llama-bench "$BENCH";;
esac
""",
}


@pytest.fixture(autouse=True)
def own_lock(tmp_path, monkeypatch):
    monkeypatch.setenv("LLAMAPLAN_LOCK", str(tmp_path / "lock"))


@pytest.fixture
def journal(tmp_path, monkeypatch):
    """The speed of each build that was timed, in order."""
    monkeypatch.setenv("JOURNAL", str(tmp_path / "journal"))
    (tmp_path / "journal").touch()
    return lambda: [int(word) for word in (tmp_path / "journal").read_text().split()]


@pytest.fixture
def checkout(tmp_path, monkeypatch, engine_folder, journal):
    if sys.platform == "win32":
        pytest.skip("the wrappers are shell scripts")
    source = tmp_path / "checkout"
    for name, text in (SOURCES | {"build/bin/llama-bench": "theirs", "real/stamp": "old"}).items():
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_text(text)
    (source / "data").symlink_to(source / "real")  # the build writes through it
    monkeypatch.setenv("ENGINE", str(engine_folder))
    monkeypatch.setenv("PWD", str(source))
    monkeypatch.chdir(source)
    return source


@pytest.fixture
def patch(tmp_path):
    def write(name, file, old, new):
        before = SOURCES[file] if old in SOURCES[file] else old + "\n"
        texts = (text.splitlines(keepends=True) for text in (before, before.replace(old, new)))
        (tmp_path / name).write_text(
            "".join(difflib.unified_diff(*texts, f"a/{file}", f"b/{file}"))
        )
        return tmp_path / name

    return write


@pytest.fixture(scope="session")
def weights(tmp_path_factory):
    model = synthetic_model(blocks=1, embedding_length=64, head_length=32, expert_length=64)
    return write_stand_in(model, tmp_path_factory.mktemp("model") / "tiny.gguf", filled=True)
