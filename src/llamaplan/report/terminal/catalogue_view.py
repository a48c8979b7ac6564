"""The catalogue in the terminal: a table of many models, or all that is known of a few."""

from itertools import groupby

from rich.console import Group, RenderableType

from llamaplan.basics.sizes import GIB, short_tokens
from llamaplan.domain.catalogue import Catalogue, ListedModel
from llamaplan.report.terminal.layout import BLANK, line, other_warnings, table

_MOST_IN_FULL = 2


def catalogue_view(catalogue: Catalogue) -> RenderableType:
    models = catalogue.models
    if not models:
        hint = "`llamaplan models` lists all, and `llamaplan models add` takes a GGUF or a repo."
        body: list[RenderableType] = [line(f"No model matches. {hint}")]
    elif len(models) <= _MOST_IN_FULL:
        body = [part for model in models for part in (BLANK, model_view(model))][1:]
    else:
        headings = ("model", "drafts", "size", "active", "quants", "GiB")
        hint = "`llamaplan models NAME` shows a model's files, drafts and engines."
        body = [table(headings, map(_row, models), left=2), BLANK, line(hint, "dim")]
    return Group(*body, other_warnings(catalogue.warnings))


def added_view(model: ListedModel) -> RenderableType:
    return Group(model_view(model), BLANK, line(f"Wrote {model.path}"))


def model_view(model: ListedModel) -> RenderableType:
    size = f"{_billions(model.parameters)} parameters, {_billions(model.active_parameters)} active"
    engines = [
        f"{first.family} from "
        + (f"b{first.number} ({first.month})" if first.number else first.month)
        for first in model.first_builds
    ]
    drafts = ["MTP, in its own files"] if model.mtp_blocks else []
    drafts += [
        f"{draft.kind}, {draft.size_bytes / GIB:.1f} GiB: {draft.path} in {draft.repo}"
        for draft in model.drafts
    ]
    facts = {
        "model": [f"{size}, {short_tokens(model.context_length)} context, {model.architecture}"],
        "engines": engines or ["not known"],
        "drafts": drafts or ["none known"],
        "aliases": [", ".join(model.aliases)] if model.aliases else [],
        "entry": [str(model.path)] if model.path else [],
    }
    rows = [
        ("" if n else key, text) for key, texts in facts.items() for n, text in enumerate(texts)
    ]
    return Group(line(model.name, "bold"), table(("", ""), rows, left=2), BLANK, _files(model))


def _files(model: ListedModel) -> RenderableType:
    if not model.quants:
        return line(f"  No download is known. Any quant can be planned, as {model.name}:Q4_K_M.")
    rows = [
        (
            file.quant + (" (default)" if file.quant == model.default_quant else ""),
            "" if index else repo,
            f"{file.size_bytes / GIB:,.1f}",
        )
        for repo, files in groupby(model.quants, key=lambda file: file.repo)
        for index, file in enumerate(files)
    ]
    return table(("quant", "repo", "GiB"), rows, left=2)


def _row(model: ListedModel) -> tuple[str, ...]:
    kinds = dict.fromkeys(["mtp"] if model.mtp_blocks else [])
    kinds |= dict.fromkeys(draft.kind for draft in model.drafts)
    sizes = [
        f"{file.size_bytes / GIB:.{int(file.size_bytes < 9.95 * GIB)}f}" for file in model.quants
    ]
    return (
        model.name,
        " ".join(kinds),
        _billions(model.parameters),
        _billions(model.active_parameters),
        str(len(sizes)),
        "-".join(dict.fromkeys((*sizes[:1], *sizes[-1:]))),
    )


def _billions(parameters: int) -> str:
    return f"{parameters / 1e9:.{1 if parameters < 1e11 else 0}f}B"
