"""What holds for the source and the manual as a whole."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from importlib.util import find_spec
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from benchmarks import check

ROOT = Path(__file__).parents[1]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_text("utf-8"))
    for path in ROOT.glob("graphqa/**/*.py")
}


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("graphqa"):
            yield from ((node.module, alias.name) for alias in node.names)


def test_every_library_that_is_imported_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = [own for name, own in project["optional-dependencies"].items() if name != "dev"]
    declared = {
        canonicalize_name(Requirement(r).name) for r in sum(extras, project["dependencies"])
    }
    imported = {
        (getattr(node, "module", None) or alias.name).partition(".")[0]
        for tree in MODULES.values()
        for node in ast.walk(tree)
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    } - {"graphqa", *sys.stdlib_module_names}
    owners = packages_distributions()
    assert "tokenizers" in imported
    assert not [name for name in imported if not declared & {*map(canonicalize_name, owners[name])}]


def test_no_two_files_import_each_other():
    edges = {
        (name, target)
        for name, tree in MODULES.items()
        for module, member in imports(tree)
        for target in {module, f"{module}.{member}"} & MODULES.keys()
    }
    assert len(edges) > len(MODULES)
    assert not {(one, other) for one, other in edges if (other, one) in edges}


def test_no_module_reaches_for_the_private_names_of_another():
    def private(tree, kind):
        for node in ast.walk(tree):
            is_set = isinstance(getattr(node, "ctx", None), ast.Store)
            name = getattr(node, "attr", None) or getattr(node, "id", getattr(node, "name", None))
            if isinstance(name, str) and re.fullmatch(r"_[^_]\w*", name):
                is_defined = is_set or isinstance(node, ast.FunctionDef | ast.ClassDef)
                if kind == ("defined" if is_defined else "used"):
                    yield name

    defined = {name: set(private(tree, "defined")) for name, tree in MODULES.items()}
    ours = set().union(*defined.values()) - {"_fields", "_key"}  # NamedTuple's and PyG's too
    reached = {
        (name, used)
        for name, tree in MODULES.items()
        for used in {*private(tree, "used")} & ours - defined[name]
    }
    assert ours
    assert not reached


def test_each_published_figure_has_a_command_and_numbers_to_check():
    figures = list(check.figures())
    assert figures
    for figure in figures:
        assert find_spec(figure.command.split()[0]), figure.command
        assert figure.expected, figure.command


def test_the_runner_notices_a_figure_that_has_moved():
    table = "| Retriever | News | Mean |\n|---|---|---|\n| `graph` | **{}** (1 to 2) | 1,000 |\n"
    figure = check.Figure("", 0.5, False, check.cells_of(table.format(50.0)))
    assert not list(figure.misses(table.format(50.4)))
    assert list(figure.misses(table.format(50.6))) == ["graph, news: expected 50, measured [50.6]"]
    assert len(list(figure.misses("Traceback"))) == 2
