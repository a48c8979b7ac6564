"""What `serve` is about to start, in the terminal."""

from rich.console import Group, RenderableType

from llamaplan.basics.sizes import short_tokens
from llamaplan.domain import Serving
from llamaplan.report.terminal.layout import BLANK, bullets, command, doubts, line, other_warnings
from llamaplan.report.terminal.prediction_view import headline, remote_commands

_SHOWN_TUNINGS = 3  # the newest


def serving_view(serving: Serving, verb: str) -> RenderableType:
    basis = serving.basis
    source = f"tuning {serving.tuning_id}" if serving.tuning_id else "a plan"
    context = short_tokens(basis.request.context)
    why = [
        *(serving.passed_over[:_SHOWN_TUNINGS] or ["No tuning of this model is stored."]),
        "`llamaplan tune` finds the best settings by measurement.",
    ]
    return Group(
        line(f"{verb} {basis.model.label} at {serving.url} with {source}.", "bold"),
        line(f"Context {context}, {basis.build.label}", "dim"),
        doubts(serving.warnings) if serving.tuning_id else headline(basis),
        *remote_commands(basis),
        BLANK,
        command(serving.command, serving.environment, serving.basis.machine.command_shell),
        bullets("Why a plan", [] if serving.tuning_id else why),
        other_warnings(serving.warnings),
    )
