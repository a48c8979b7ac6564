"""Models on Hugging Face, from their headers or their config.json alone."""

from dataclasses import replace

from llamaplan.domain import DraftFile, Model, Warn
from llamaplan.model.architectures.hf_config import config_quants, model_from_config
from llamaplan.model.gguf.file_names import (
    check_all_present,
    choose_quant,
    draft_kind,
    files_by_quant,
    shard_names,
    shares_tag,
)
from llamaplan.model.gguf.shards import collect_shards, model_from_shards
from llamaplan.model.hub.repo import HubRepo


def load_from_hub(repo_name: str, typed_quant: str | None) -> Model:
    repo, name = HubRepo(repo_name), repo_name.split("/")[1]
    ggufs = _ggufs(repo)
    if not ggufs:
        return model_from_config(repo.config_text(), typed_quant, name=name, place=repo_name)
    quant = choose_quant(typed_quant, list(ggufs), repo_name)
    paths = ggufs[quant]
    check_all_present(paths, [path for path in paths if path not in repo.files], repo_name)
    spec = f"{repo_name}:{quant}"
    model = model_from_shards(collect_shards(map(repo.shard, paths)), spec=spec, fallback_name=name)
    defaulted = [] if typed_quant or len(ggufs) == 1 else [Warn.DEFAULT_QUANT(quant=quant)]
    return replace(
        model,
        quant=quant,
        hf_ref=spec,
        hf_path=paths[0],
        shares_hf_tag=shares_tag(quant, paths[0], repo.files),
        drafts=tuple(
            DraftFile(kind, repo_name, path, file.size_bytes)
            for path, file in repo.files.items()
            if (kind := draft_kind(path))
        ),
        warnings=(*defaulted, *model.warnings),
    )


def hub_quants(repo_name: str) -> list[str]:
    repo = HubRepo(repo_name)
    return list(_ggufs(repo)) or config_quants(repo.config_text(), repo_name)


def published_files(repo_name: str) -> dict[str, tuple[int, str]]:
    """The size and the first path of each quant that has all its shards."""
    repo = HubRepo(repo_name)
    return {
        quant: (_size_bytes(repo, paths), paths[0])
        for quant, paths in _ggufs(repo).items()
        if all(path in repo.files for path in paths)
    }


def _ggufs(repo: HubRepo) -> dict[str, list[str]]:
    """Each quant's shards, smallest quant first."""
    shards = {quant: shard_names(path) for quant, path in files_by_quant(repo.files).items()}
    return dict(sorted(shards.items(), key=lambda item: _size_bytes(repo, item[1])))


def _size_bytes(repo: HubRepo, paths: list[str]) -> int:
    return sum(repo.files[path].size_bytes for path in paths if path in repo.files)
