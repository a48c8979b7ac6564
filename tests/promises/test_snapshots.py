import pytest
from marks import slow
from promises import snapshots


def differences(kept, now, path=""):
    """Keys may be added, and a figure's last digit may be rounded the other way."""
    if isinstance(kept, dict) and isinstance(now, dict):
        for key, value in kept.items():
            yield from differences(value, now.get(key, "(gone)"), f"{path}.{key}")
    elif isinstance(kept, list) and isinstance(now, list) and len(kept) == len(now):
        for index, pair in enumerate(zip(kept, now, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif now != (pytest.approx(kept, rel=2e-5) if isinstance(kept, float) else kept):
        yield f"{path}: {kept!r} is now {now!r}"


@pytest.mark.parametrize(
    "verb", [pytest.param(verb, marks=[slow] if verb == "plan" else []) for verb in snapshots.VERBS]
)
def test_no_answer_has_moved(verb):
    moved = [
        f"{row['question']} {difference}"
        for row in snapshots.kept(verb)
        for difference in differences(row["answer"], snapshots.answer(verb, row["question"]))
    ]
    assert not moved, "\n".join(moved[:30])


@pytest.mark.parametrize("verb", snapshots.VERBS)
def test_the_snapshots_cover_the_catalogue(verb):
    assert [row["question"] for row in snapshots.kept(verb)] == list(snapshots.questions(verb))
