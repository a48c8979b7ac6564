"""Which family a command, a result or a model's file belongs to. None is "nothing tells"."""

from collections.abc import Collection, Sequence

from llamaplan.dialects import ik, llama_cpp
from llamaplan.dialects.echo import COLUMNS
from llamaplan.dialects.settings_table import BY_FLAG, IK, SETTINGS
from llamaplan.dialects.tool_flags import Tool
from llamaplan.domain import Family, Model

_IK_FIELDS = {row.name for row in SETTINGS if row.only == IK}
_IK_FLAGS = ik.TELLING_FLAGS | {flag for flag, row in BY_FLAG.items() if row.only == IK}
_IK_COLUMNS = ik.TELLING_COLUMNS | {name for name in COLUMNS if COLUMNS[name].field in _IK_FIELDS}


def family_of_tool(tool: Tool) -> Family | None:
    return IK if tool == "sweep-bench" else None


def family_of_command(up_to_program: Sequence[str], arguments: Sequence[str]) -> Family | None:
    is_in_its_folder = "ik_llama" in " ".join(up_to_program).lower()
    return IK if is_in_its_folder or _IK_FLAGS.intersection(map(str.lower, arguments)) else None


def family_of_result(columns: Collection[str], test_label: str = "") -> Family | None:
    has_own_label = "@pp" in test_label.lower().replace(" ", "")
    return IK if has_own_label or _IK_COLUMNS.intersection(columns) else None


def family_of_log_line(line: str) -> Family | None:
    return IK if ik.TELLING_LOG.search(line) else None


def family_needed(model: Model) -> Family | None:
    """The one to take when the user has named none and the usual one will not do."""
    return IK if model.ik_only_types else None


def other_family(family: Family) -> Family:
    return llama_cpp.FAMILY.name if family == IK else IK


def unreadable_types(model: Model, family: Family) -> tuple[str, ...]:
    """The model's tensor types that only the other family reads."""
    return model.mainline_only_types if family == IK else model.ik_only_types
