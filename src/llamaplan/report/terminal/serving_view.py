"""What `serve` is about to start, in the terminal."""

from rich.console import Group, RenderableType

from llamaplan.basics.sizes import short_tokens
from llamaplan.domain import Serving
from llamaplan.report.terminal.layout import BLANK, bullets, command, line, section
from llamaplan.report.terminal.prediction_view import headline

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
        *([] if serving.tuning_id else [headline(basis)]),
        *(section(f"First, on {r.address}", command(r.command)) for r in basis.remote_commands),
        BLANK,
        command(serving.command, serving.environment),
        bullets("Why a plan", [] if serving.tuning_id else why),
        bullets("Warnings", serving.warnings, "yellow"),
    )
