"""Each thing that changes has one home."""

import ast
import re
import string
import sys
import tomllib
from collections import Counter
from dataclasses import fields
from importlib.metadata import packages_distributions
from typing import get_args

import pytest
from structure.sources import ROOT, TREES, imported, nodes

from llamaplan.dialects.family import EngineFamily
from llamaplan.dialects.history import upstream_changes
from llamaplan.dialects.passthrough import SECRET_FLAGS
from llamaplan.dialects.settings_table import BY_FLAG, SETTINGS
from llamaplan.domain import Family, Settings, Warn

FAMILY_HOMES = re.compile(r"dialects/|domain/build\.py|.*/(llama_cpp|ik|families)\.py")


def examinations(tree):
    """Where code looks at an engine's family, dialect or age. To hand one on, to show one, or to
    ask whether two are the same is not to examine it."""
    for node in ast.walk(tree):
        asks = isinstance(node, ast.Attribute) and node.attr in ("is_ik", "FAMILY")
        names = isinstance(node, ast.Constant) and node.value in (*get_args(Family), "load-mode")
        if asks or names:
            yield node
        elif isinstance(node, ast.ImportFrom | ast.Import):
            own = r"\.(llama_cpp|ik|by_family|month_of_build|IK|LLAMA_CPP)\b"
            yield from [node] if re.search(own, " ".join(imported(node))) else []
        elif isinstance(node, ast.Compare):
            sides = [node.left, *node.comparators]
            facts = {getattr(side, "attr", None) for side in sides}
            is_ordered = not isinstance(
                node.ops[0], ast.Eq | ast.NotEq | ast.Is | ast.IsNot | ast.In
            )
            has_literal = any(isinstance(s, ast.Constant) and s.value is not None for s in sides)
            is_dated = facts & {"family", "dialect", "date", "number", "age_years"}
            yield from [node] if is_dated and (is_ordered or has_literal) else []


def test_the_family_and_its_date_are_examined_only_in_their_homes():
    assert [
        f"{file}:{node.lineno}: {ast.unparse(node)}"
        for file, tree in TREES.items()
        if not FAMILY_HOMES.match(file)
        for node in examinations(tree)
    ] == []


@pytest.mark.parametrize(
    "code",
    [
        "build.is_ik",
        "family == 'ik_llama.cpp'",
        "build.dialect == 'mmap'",
        "build.date >= since",
        "build.number > 9000",
        "traits.age_years < 1",
        "from llamaplan.dialects import ik",
    ],
)
def test_an_examination_would_be_seen(code):
    assert list(examinations(ast.parse(code)))


def test_every_setting_has_one_row_and_every_flag_one_meaning():
    assert sorted(row.name for row in SETTINGS) == sorted(field.name for field in fields(Settings))
    spellings = " ".join(f"{r.flags} {r.off_flags} {r.compound_flags}" for r in SETTINGS).split()
    assert sorted(spellings) == sorted(BY_FLAG)


def test_every_upstream_change_is_dated_linked_and_used():
    asked = {
        call.args[0].value
        for _, call in nodes(ast.Call)
        if re.search(r"(\.has|\bsince|\._predates)$", ast.unparse(call.func))
        and isinstance(call.args[0], ast.Constant)
    }
    assert asked == upstream_changes().keys()
    for rows in upstream_changes().values():
        for family, change in rows.items():
            assert re.fullmatch(r"20\d\d-(0[1-9]|1[0-2])", change.first_month)
            assert re.match(rf"https://github\.com/[\w-]+/{family}/", change.link)


def test_every_trait_of_a_family_is_used():
    used = {node.attr for _, node in nodes(ast.Attribute)}
    assert {field.name for field in fields(EngineFamily)} <= used


def test_every_warning_is_given_somewhere_with_the_facts_that_it_words():
    calls = [c for _, c in nodes(ast.Call) if ast.unparse(c.func).startswith("Warn.")]
    assert {call.func.attr for call in calls} == {warning.name for warning in Warn}
    for call in calls:
        needed = {name for _, name, _, _ in string.Formatter().parse(Warn[call.func.attr].value)}
        assert {keyword.arg for keyword in call.keywords} == needed - {None}, ast.unparse(call)


def test_the_secret_flags_are_listed_once():
    listing = {file for file, node in nodes(ast.Constant) if node.value in SECRET_FLAGS}
    assert listing == {"dialects/passthrough.py"}


def test_no_type_name_is_used_for_two_things():
    names = [node.name for _, node in nodes(ast.ClassDef)]
    names += [
        target.id
        for tree in TREES.values()
        for node in tree.body
        if isinstance(node, ast.Assign) and not ast.unparse(node.value).startswith("TypeVar")
        for target in node.targets
        if isinstance(target, ast.Name) and re.fullmatch(r"_?[A-Z][a-z]\w*", target.id)
    ]
    counts = Counter(name.lstrip("_") for name in names)
    assert [name for name, count in counts.items() if count > 1] == []


def test_commands_draw_no_view_and_shape_no_json():
    for file, node in nodes(ast.Import, ast.ImportFrom):
        if file.endswith("_command.py"):
            assert not re.search(r"\brich\b|terminal\.layout", " ".join(imported(node))), file
    for file, call in nodes(ast.Call):
        if file.endswith("_command.py") and ast.unparse(call.func) == "print_json":
            assert isinstance(call.args[0], ast.Call), file


def test_every_library_that_is_imported_is_declared():
    def plain(name):
        return re.match(r"[\w.-]+", name)[0].lower().replace("_", "-").replace(".", "-")

    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    declared = set(map(plain, project["dependencies"]))
    tops = {
        name.split(".")[0] for _, n in nodes(ast.Import, ast.ImportFrom) for name in imported(n)
    }
    providers = packages_distributions()
    libraries = tops - sys.stdlib_module_names - {"llamaplan"}
    assert [top for top in libraries if not declared & set(map(plain, providers[top]))] == []
