"""A model by any of its names. The Hub's modules load only when needed: they are slow to import."""

from dataclasses import replace
from pathlib import Path

from llamaplan.basics.text import printable
from llamaplan.domain import InputError, Model, Warn
from llamaplan.model.catalogue.models import catalogue_quants, listed_in_repo, load_from_catalogue
from llamaplan.model.gguf.file_names import shard_names, shard_pattern
from llamaplan.model.local import is_single_gguf, load_local, local_quants
from llamaplan.model.quants.names import match_quant
from llamaplan.model.specs import parse_spec


def load_model(spec: str | Path) -> Model:
    """A GGUF file, a config.json, a folder of either, `owner/repo:QUANT` or a catalogue name."""
    kind, place, quant = parse_spec(spec)
    if kind == "path":
        return load_local(Path(place), quant)
    if kind == "catalogue":
        return load_from_catalogue(place, quant)
    if kind == "file name":
        model = load_from_catalogue(place, quant)
        absent = Warn.NO_FILE_OF_THAT_NAME(name=printable(str(spec).strip()), model=model.label)
        return replace(model, warnings=(absent, *model.warnings))
    from llamaplan.model.hub.client import HubUnreachableError
    from llamaplan.model.hub.models import load_from_hub

    try:
        return load_from_hub(place, quant)
    except HubUnreachableError:
        if (listed := listed_in_repo(place, quant)) is None:
            raise
        return replace(
            listed, warnings=(Warn.HUB_UNREACHABLE(model=listed.label), *listed.warnings)
        )


def list_quants(spec: str) -> list[str]:
    """The quants that `with_quant` can choose from, smallest first."""
    kind, place, _ = parse_spec(spec)
    if kind == "path":
        return local_quants(Path(place))
    if kind != "hub":
        return catalogue_quants(place)
    from llamaplan.model.hub.models import hub_quants

    return hub_quants(place)


def with_quant(spec: str, quant: str) -> str:
    kind, place, _ = parse_spec(spec)
    if kind == "path" and is_single_gguf(Path(place)):
        if match_quant(quant, local_quants(Path(place))):
            return place
        raise InputError(
            f"{printable(place)} is one file of one quant. For other quants, name their files, "
            "the model's repo or its catalogue name."
        )
    return f"{place}:{quant}"


def download_command(model: Model) -> list[str] | None:
    """An `hf download` that fetches this quant's files and no other's."""
    if not model.hf_ref:
        return None
    repo, _, quant = model.hf_ref.partition(":")
    if not model.hf_path:
        return ["hf", "download", repo, "--include", f"*[-._]{quant}[-.]*gguf"]
    if model.type_source == "header" and not model.hf_path.startswith("-"):
        return ["hf", "download", repo, *shard_names(model.hf_path)]
    return ["hf", "download", repo, "--include", shard_pattern(model.hf_path)]
