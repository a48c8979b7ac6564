import shutil
import subprocess

import pytest


@pytest.mark.skipif(not shutil.which("bash"), reason="no bash")
@pytest.mark.parametrize(
    ("typed", "offered"),
    [("exp", "export"), ("serve --dry", "--dry-run"), ("export --format sys", "systemd")],
)
def test_bash_completes(cli, tmp_path, typed, offered):
    (tmp_path / "script").write_text(cli("completion", "bash")[1], "utf-8")
    press_tab = f"""
        source ./script
        COMP_WORDS=(llamaplan {typed}) COMP_CWORD={len(typed.split())}
        $(complete -p llamaplan | sed -E 's/.*-F ([^ ]+).*/\\1/')
        echo "${{COMPREPLY[@]}}"
    """
    done = subprocess.run(["bash", "-c", press_tab], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout.strip(), done.stderr) == (offered, "")


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_other_shells_can_read_their_script(cli, tmp_path, shell):
    script = cli("completion", shell)[1]
    assert "dry-run" in script
    if shutil.which(shell):
        (tmp_path / "script").write_text(script, "utf-8")
        subprocess.run([shell, "-n", tmp_path / "script"], check=True)


@pytest.mark.parametrize("name", ["report", "export", "serve", "completion"])
def test_help_shows_examples_within_80_columns(cli, monkeypatch, name):
    monkeypatch.setenv("COLUMNS", "80")
    text = cli(name, "--help")[1]
    assert text.count(f"llamaplan {name}") > 2 and max(map(len, text.splitlines())) <= 80
