"""Which files make the short list, and as what."""

from collections.abc import Sequence
from itertools import groupby

from llamaplan.domain import Role
from llamaplan.model.quality import SOUND_BITS, has_any_rating
from llamaplan.planning.merit import ANY_SPEED, TurnSpeed, merit
from llamaplan.recommending.files import PublishedFile
from llamaplan.recommending.finder import QUICK, Finder

AS_GOOD_WITHIN_KLD = 0.06  # what separates 4.3 bits from the original
GOOD_BITS = 3.5
GOOD_WITHIN_KLD = 0.6  # of the first choice, in the points that so much KLD costs
LEAST_BITS = 2.5
_MOST_BITS = 9.0  # more gain nothing
_SMALLEST_TRIED = 2
_SPEED_OVER_QUALITY = 10  # times its usual weight, for the fastest good one
_WORTH_A_ROW = 1.25  # times the first choice's speed


def by_merit(file: PublishedFile, speed: TurnSpeed) -> float:
    return merit(file.grade, speed)


def by_grade(file: PublishedFile, _speed: TurnSpeed) -> float:
    return file.grade


def by_speed(_file: PublishedFile, speed: TurnSpeed) -> float:
    return -speed.turn_s


def _mostly_by_speed(file: PublishedFile, speed: TurnSpeed) -> float:
    return merit(file.grade / _SPEED_OVER_QUALITY, speed)


def first_choice(
    finder: Finder, files: Sequence[PublishedFile], usable: TurnSpeed
) -> PublishedFile | None:
    """Speed decides only among the files that are about as good as the best usable one."""
    rated = [file for file in files if file.quality.rating is not None]
    while top := finder.likeliest(rated, by_grade, usable):
        as_good = [file for file in rated if file.grade >= top.grade - AS_GOOD_WITHIN_KLD]
        if first := finder.best(as_good, by_merit, usable):
            return first
    return None


def shortlist(
    finder: Finder,
    files: Sequence[PublishedFile],
    usable: TurnSpeed,
    running: TurnSpeed,
) -> dict[Role, PublishedFile]:
    """In the order of the list. `running` is the least speed of the largest."""
    found: dict[Role, PublishedFile | None] = {}
    if first := first_choice(finder, files, usable):
        found = {"capable": first, "fastest": _fastest_good(finder, files, first, usable)}
        # A plan of the fastest may have shown that its sketch was too modest.
        found["capable"] = first_choice(finder, files, usable)
    unrated = [file for file in files if not has_any_rating(file.name) and file.bits >= SOUND_BITS]
    found["unrated"] = _largest(finder, unrated, usable)
    if not any(found.values()):
        found["fastest"] = finder.best(_smallest(_sound(files)), by_speed, running)
    largest = _largest(finder, [file for file in files if file.bits >= LEAST_BITS], running)
    listed = (file for file in found.values() if file and largest and file.name == largest.name)
    found["largest"] = next(listed, largest)
    return {role: file for role, file in found.items() if file}


def best_quant(
    finder: Finder,
    files: Sequence[PublishedFile],
    usable: TurnSpeed,
    running: TurnSpeed = ANY_SPEED,
) -> PublishedFile | None:
    """Of one model. A quant that is barely sound is not worth a usable speed."""
    return finder.best(_sound(files), by_merit, usable) or finder.best(
        _spaced(files), by_merit, running
    )


def _sound(files: Sequence[PublishedFile]) -> list[PublishedFile]:
    return [file for file in files if SOUND_BITS <= file.bits < _MOST_BITS]


def _fastest_good(
    finder: Finder,
    files: Sequence[PublishedFile],
    first: PublishedFile,
    usable: TurnSpeed,
) -> PublishedFile:
    least_grade = first.grade - GOOD_WITHIN_KLD
    good = [file for file in files if file.grade >= least_grade and file.bits >= GOOD_BITS]
    plan = finder.plans[first]
    assert plan is not None
    clearly_faster = TurnSpeed(plan.turn_s / _WORTH_A_ROW, usable.tg_tps)
    return finder.best(_smallest(good), _mostly_by_speed, clearly_faster, QUICK) or first


def _smallest(files: Sequence[PublishedFile]) -> list[PublishedFile]:
    """Of each model."""
    by_model = groupby(files, key=lambda file: file.name)
    return [file for _, own in by_model for file in list(own)[:_SMALLEST_TRIED]]


def _spaced(files: Sequence[PublishedFile]) -> list[PublishedFile]:
    """One model's smallest quant, and its largest of each half bit."""
    steps = {int(2 * file.bits): file for file in files if file.bits < _MOST_BITS}
    return list(dict.fromkeys([*files[:1], *steps.values()]))


def _largest(
    finder: Finder, files: Sequence[PublishedFile], floor: TurnSpeed
) -> PublishedFile | None:
    """Of releases of one size, the best rated. Of unrated ones, the entry's own."""
    for size in sorted({file.weights.total for file in files}, reverse=True):
        alike = [file for file in files if file.weights.total == size]
        name = max(alike, key=lambda file: file.quality.rating or 0).name
        own = _spaced([file for file in alike if file.name == name])
        if found := finder.best(own, by_merit, floor, QUICK):
            return found
    return None
