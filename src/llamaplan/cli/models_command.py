from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from llamaplan.cli import options
from llamaplan.cli.output import print_answer
from llamaplan.domain.catalogue import Catalogue
from llamaplan.report.json.others import catalogue_json
from llamaplan.report.terminal.catalogue_view import added_view, catalogue_view
from llamaplan.workflows.models import add_model
from llamaplan.workflows.models import models as find_models

models = App(
    name="models",
    help="""List and search the models that are known by name, or add one.

For example:

    llamaplan models
    llamaplan models gemma 26b
    llamaplan models add unsloth/Qwen3-8B-GGUF
""",
)


@models.default
def list_models(
    *text: Annotated[str, Parameter(help="Words of a name, an architecture or a repo.")],
    as_json: options.AsJson = False,
) -> None:
    """List the models. One or two are shown with their files, drafts and engines."""
    print_answer(find_models(" ".join(text)), catalogue_view, catalogue_json, as_json=as_json)


@models.command
def add(
    source: Annotated[str, Parameter(help="A GGUF, a config.json, or owner/repo on Hugging Face.")],
    /,
    *,
    name: Annotated[str | None, Parameter(help="Default: from the repo's or the file's.")] = None,
    folder: Annotated[
        Path | None, Parameter(help="Where to write it. Default: your own catalogue.")
    ] = None,
    overwrite: Annotated[bool, Parameter(help="Replace an entry of that name there.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Make a catalogue entry from a model's header, without downloading its weights."""
    added = add_model(source, name=name, folder=folder, overwrite=overwrite)
    print_answer(added, added_view, lambda m: catalogue_json(Catalogue((m,))), as_json=as_json)
