"""Builds and quants, as the engines name them."""

import re
from dataclasses import replace
from typing import cast

from llamaplan.domain import Family
from llamaplan.domain.build import NO_COMMIT
from llamaplan.importing.found import StatedBuild, StatedModel
from llamaplan.model.quants.names import match_quant, quant_in_name, standard_name

# Packagers and shallow clones report 0, 1 or a few dozen commits instead of the true number.
_FIRST_TRUE_BUILD = 900
_MAX_NAME_CHARACTERS = 1000
_DESCRIBED_QUANTS = (
    (r"Q2_K - Medium", "Q2_K"),
    (r"(Q\d_K) - (S|M|L)[a-z]+", r"\1_\2"),
    (r"IQ3_S mix", "IQ3_M"),
    (r"MXFP4 MoE", "MXFP4"),
)


def stated_build(number: str, commit: str, family: Family | None = None) -> StatedBuild:
    is_number = re.fullmatch(r"[0-9]{1,6}", number) and int(number) >= _FIRST_TRUE_BUILD
    return StatedBuild(
        family,
        int(number) if is_number else None,
        commit.lower() if re.fullmatch(r"[0-9a-fA-F]{7,40}", commit) else "",
    )


def labelled_build(label: str) -> StatedBuild | None:
    """The reverse of `Build.label`."""
    match = re.match(r"((?:ik_)?llama\.cpp)(?:[ @]([\w-]+))?", label.lower())
    if not match:
        return None
    version = match[2] or ""
    number = re.fullmatch(r"b?(\d{1,5})", version)
    build = stated_build(number[1] if number else "", version)
    return replace(
        build,
        commit=version if version.startswith(NO_COMMIT) else build.commit,
        family=cast(Family, match[1]),
        date=version if re.fullmatch(r"\d{4}-\d\d", version) else None,
    )


def with_stated_quant(model: StatedModel) -> StatedModel:
    """A file's name is the more exact: the engine calls UD-Q4_K_XL "Q4_K - Medium". But where
    both name a standard quant, the engine has read the file and the command may be another's."""
    description = model.description[:_MAX_NAME_CHARACTERS]
    for pattern, quant in _DESCRIBED_QUANTS:
        description = re.sub(pattern, quant, description, flags=re.IGNORECASE)
    described = quant_in_name(description)
    named = quant_in_name(model.spec) or quant_in_name(model.file[-_MAX_NAME_CHARACTERS:])
    are_standard = named and described and standard_name(named) and standard_name(described)
    if are_standard and not match_quant(named or "", [described or ""]):
        return replace(model, quant=described)
    return replace(model, quant=named or described)
