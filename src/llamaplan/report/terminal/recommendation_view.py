"""What to run, in the terminal: a table, then each command of the short list."""

from collections.abc import Sequence

from rich.console import Group, RenderableType

from llamaplan.basics.sizes import GIB, short_duration, short_tokens
from llamaplan.domain import Choice, Recommendation, Role, Shell, Warn
from llamaplan.machine import summary
from llamaplan.model.quality import RATINGS_DATE, board_for
from llamaplan.report.figures import speed
from llamaplan.report.terminal.layout import (
    BLANK,
    command,
    doubts,
    indented,
    line,
    other_warnings,
    section,
    table,
)
from llamaplan.report.terminal.prediction_view import remote_commands

_ROLE_WORDS: dict[Role, str] = {
    "capable": "the most capable rated one at a usable speed",
    "fastest": "the fastest good one",
    "unrated": "the largest unrated one at a usable speed",
    "largest": "the largest that runs",
}
_HEADINGS = ("", "model", "GiB", "rating", "KLD", "pp", "tg", "turn")
_MOST_NAMES = 12
_WORTH_SAYING_GIB = 10
# Without these in hand, a command would not start.
_BEFORE_RUNNING = (Warn.FILE_NEEDED.code, Warn.NUMACTL_MISSING.code)


def recommendation_view(
    result: Recommendation, options: Sequence[str] = (), shell: Shell = "sh"
) -> RenderableType:
    """`options` are those that `plan` needs for the same answer, in the user's own shell."""
    first = result.choices[0]
    shortlist = [choice for choice in result.choices if choice.roles]
    return Group(
        line(f"Run {first.model}:{first.quant}, {_role_words(first, result)}.", "bold green"),
        _faster_one(result),
        doubts(result.warnings),
        line(summary(result.machine), "dim"),
        BLANK,
        table(_HEADINGS, (_cells(*pair) for pair in enumerate(result.choices, 1)), left=2),
        indented(line(_legend(result), "dim")),
        *(_command(number, choice, result) for number, choice in enumerate(shortlist, 1)),
        _unrated(result),
        other_warnings(result.warnings),
        section(
            "For the reasons",
            command(("llamaplan", "plan", f"{first.model}:{first.quant}", *options), shell=shell),
        ),
    )


def _faster_one(result: Recommendation) -> RenderableType:
    """What its speed costs, since many would rather have that one."""
    first, *others = result.choices
    fastest = next((choice for choice in others if "fastest" in choice.roles), None)
    if fastest is None or first.quality.score is None or fastest.quality.score is None:
        return Group()
    return line(
        f"Or {fastest.model}:{fastest.quant}: {first.plan.turn_s / fastest.plan.turn_s:.1f}x as "
        f"fast, for {first.quality.score - fastest.quality.score:.0f} points less."
    )


def _role_words(choice: Choice, result: Recommendation) -> str:
    has_first = any("capable" in other.roles for other in result.choices)
    words = _ROLE_WORDS if has_first else _ROLE_WORDS | {"fastest": "the fastest"}
    if "capable" in choice.roles:  # a good one may be a little faster
        words = words | {"fastest": "about as fast as any good one"}
    return ", and ".join(words[role] for role in choice.roles)


def _cells(number: int, choice: Choice) -> tuple[str, ...]:
    plan, quality = choice.plan, choice.quality
    return (
        str(number) if choice.roles else "",
        f"{choice.model}:{choice.quant}",
        f"{plan.model.size_bytes / GIB:.1f}",
        "none" if quality.rating is None else str(quality.rating),
        f"{quality.kld:.2f}",
        speed(plan.speed[-1].pp.tps),
        speed(plan.speed[-1].tg.tps),
        short_duration(plan.turn_s),
    )


def _legend(result: Recommendation) -> str:
    request, board = result.choices[0].plan.request, board_for(result.task)
    evidence = " and ".join(sorted({choice.plan.evidence for choice in result.choices}))
    users = f", for each of {request.users} users" if request.users > 1 else ""
    return (
        f"pp (reading a prompt) and tg (generating) are {evidence} tokens a second, "
        f"{short_tokens(request.depth)} deep in a context of "
        f"{short_tokens(request.context // request.users)}{users}. A turn is "
        f"{request.prompt_tokens:,} tokens in and {request.output_tokens:,} out. Usable is "
        f"{result.min_tg_tps:g} t/s or more. Ratings are votes on {board.title} of {RATINGS_DATE} "
        "(CC BY 4.0). KLD is the quant's loss, estimated from its bits. The order takes 0.10 of it "
        f"for {board.points_per_kld / 10:g} points, which is a rough guess."
    )


def _command(number: int, choice: Choice, result: Recommendation) -> RenderableType:
    plan, words = choice.plan, _role_words(choice, result)
    own = [warning for warning in plan.warnings if warning not in result.warnings]
    needs = [warning for warning in own if warning.code in _BEFORE_RUNNING]
    return section(
        f"{number}. {words[0].upper()}{words[1:]}",
        *remote_commands(plan),
        command(plan.command, plan.environment, plan.machine.command_shell),
        doubts(own),
        *(line(text, "yellow") for text in needs),
        _on_disk(choice),
    )


def _on_disk(choice: Choice) -> RenderableType:
    """Or its size would seem not to fit."""
    loaded_mib = sum(row.weights_mib + row.paged_mib for row in choice.plan.memory)
    rest_gib = choice.plan.model.size_bytes / GIB - loaded_mib / 1024
    text = f"{rest_gib:.0f} GiB of its file stay on the disk."
    return line(text, "dim") if rest_gib > _WORTH_SAYING_GIB else Group()


def _unrated(result: Recommendation) -> RenderableType:
    if not result.unrated:
        return Group()
    names, more = ", ".join(result.unrated[:_MOST_NAMES]), len(result.unrated) - _MOST_NAMES
    return section(
        "Unrated too, and small enough by their size",
        line(f"{names}{f' and {more} more' if more > 0 else ''}. --all plans every model."),
    )
