"""Imports run one way, through the layers that docs/architecture.md lists for each package.

Every import statement counts: inside a function, under `TYPE_CHECKING`, in a stub and in Cython.
"""

import ast
import re
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name

import pytest

from tests.support import ROOT, run_code, write
from tools.layout import SOURCES

CYTHON_IMPORT = re.compile(r"^\s*(from\s+[\w.]+\s+c?import\s+(?:\([^)]*\)|.*)|c?import\s.*)", re.M)


def module_of(path, source):
    if path.suffix == ".pxi":  # It is part of the module that includes it.
        [path, *_] = [pyx for pyx in path.parent.glob("*.pyx") if path.name in pyx.read_text()]
    return ".".join(path.relative_to(source).with_suffix("").parts).removesuffix(".__init__")


def imports_in(path, source):
    """For each name that the file imports, the module that it would be, and the one above."""
    text = path.read_text(encoding="utf-8")
    if path.suffix not in (".py", ".pyi"):
        code = re.sub(r'(?s)""".*?"""', "", text)
        text = "\n".join(CYTHON_IMPORT.findall(code)).replace("cimport", "import")
    package = ".".join(path.relative_to(source).parts[:-1])
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from ((alias.name, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from ((f"{base}.{alias.name}", base) for alias in node.names)


def import_graph(source):
    files = [p for p in source.rglob("*") if p.suffix in (".py", ".pyi", ".pyx", ".pxd", ".pxi")]
    graph = {module_of(path, source): set() for path in files}
    for path in files:
        targets = {name if name in graph else base for name, base in imports_in(path, source)}
        graph[module_of(path, source)] |= targets & graph.keys() - {module_of(path, source)}
    return graph


def circle(graph):
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]
    return None


def documented_layers():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    blocks = re.findall(r"^(underlay_\w+)/\n((?:  .*\n)+)", page, re.MULTILINE)
    return {package: re.findall(r"^  (_\w+)", body, re.MULTILINE) for package, body in blocks}


@pytest.mark.parametrize("package", SOURCES)
def test_no_files_import_each_other_in_a_circle(package):
    graph = import_graph(ROOT / SOURCES[package])
    assert any(graph.values())
    assert circle(graph) is None


@pytest.mark.parametrize("package", sorted(set(SOURCES) - {"underlay", "underlay_helpers"}))
def test_a_folder_imports_only_from_those_that_the_manual_lists_below_it(package):
    source, layers = ROOT / SOURCES[package], documented_layers()[package]
    code = [p for p in (source / package).glob("*/**/*") if p.suffix in (".py", ".pyx", ".c")]
    assert set(layers) >= {path.relative_to(source).parts[1] for path in code}
    assert all(any((source / package).glob(f"{layer}*")) for layer in layers)

    def depth(module):
        """The facade and the files beside it are above every folder, and the version below."""
        part = [*module.split("."), ""][1]
        return len(layers) if part == "_version" else layers.index(part) if part in layers else -1

    graph = import_graph(source).items()
    upward = [(user, used) for user, uses in graph for used in uses if depth(used) < depth(user)]
    # That file is a program, which starts a session in an unedited script as a user would.
    assert [(user, used) for user, used in upward if not user.endswith(".sitecustomize")] == []


@pytest.mark.parametrize("package", SOURCES)
def test_a_folder_that_imports_its_own_files_is_entered_only_through_its_init(package):
    """Or two threads could take the import locks of the folder and a file in opposite orders."""
    graph = import_graph(ROOT / SOURCES[package])
    loaded = run_code(f"import sys, {package}; print(*sys.modules)").stdout.split()

    def files(folder, modules):
        return {module for module in modules if module.startswith(f"{folder}.")}

    assert [
        (user, used)
        for folder in graph.keys() - {*loaded}
        if files(folder, graph[folder])
        for user in graph.keys() - files(folder, graph) - {folder}
        for used in files(folder, graph[user])
    ] == []


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("b.py", "def later():\n    from . import a"),
        ("b.py", "if TYPE_CHECKING:\n    from .a import Thing"),
        ("b.pyi", "import example.a"),
        ("b.pyx", "cdef int f():\n    from .a cimport (\n        thing,\n    )"),
    ],
)
def test_a_hidden_circle_is_found(tmp_path, name, text):
    write(tmp_path / "example/a.py", "from .b import other")
    write(tmp_path / "example" / name, text)
    assert set(circle(import_graph(tmp_path))) == {"example.a", "example.b"}
