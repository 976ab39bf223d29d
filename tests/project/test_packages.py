"""What every package promises: it stands alone, imports quietly, and explains its names."""

import ast
import doctest
import inspect
import re
import tomllib
from collections import Counter
from importlib import import_module

import pytest

from tests.support import ROOT, run_code
from tools.layout import PACKAGES, SOURCES

MODULES = {name: import_module(f"underlay_{name}") for name in PACKAGES}
PUBLIC = [(package, name) for package, module in MODULES.items() for name in module.__all__]


def test_each_public_name_has_one_home():
    assert [name for name, n in Counter(name for _, name in PUBLIC).items() if n > 1] == []


@pytest.mark.parametrize("module", SOURCES)
def test_one_version_serves_all(module):
    assert import_module(module).__version__ == (ROOT / "VERSION").read_text().strip()


@pytest.mark.parametrize("package", PACKAGES)
def test_no_package_requires_or_imports_a_sibling(package):
    folder = ROOT / "packages" / package
    project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    assert "underlay" not in repr([project["dependencies"], project["optional-dependencies"]])
    imported = set()
    for path in folder.glob("src/**/*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module)
    ours = {name.partition(".")[0] for name in imported if name.startswith("underlay")}
    assert ours <= {f"underlay_{package}"}


@pytest.mark.parametrize("module", SOURCES)
def test_importing_changes_nothing_global_and_starts_nothing(module, tmp_path):
    run_code(
        f"""
        import atexit, copyreg, gc, logging, os, re, signal, sys, threading, warnings, weakref
        import typing  # which, like `re`, registers its own types with copyreg

        def state():
            return dict(
                environment=dict(os.environ),
                hooks=[*sys.meta_path, *sys.path_hooks, sys.excepthook, *gc.callbacks],
                tracing=(sys.gettrace(), sys.getprofile(), sys.getrecursionlimit()),
                threads=len(sys._current_frames()),
                signals=[signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM)],
                at_exit=atexit._ncallbacks(),
                pickling=dict(copyreg.dispatch_table),
                warnings=list(warnings.filters),
                logging=(logging.root.level, list(logging.root.handlers)),
                files=os.listdir(),
            )

        def refuse(event, args):
            assert event not in ("subprocess.Popen", "os.fork", "os.system", "os.mkdir"), event

        sys.dont_write_bytecode = True
        before = state()
        sys.addaudithook(refuse)
        import {module}
        assert [key for key, value in state().items() if value != before[key]] == []
        loaded = {{name.partition(".")[0] for name in sys.modules}}
        assert not loaded & {{"torch", "numpy", "pyarrow", "nanoarrow", "click", "rich"}}, loaded
        assert {{name for name in loaded if name.startswith("underlay")}} == {{{module!r}}}
        """,
        cwd=tmp_path,
        env={"HOME": tmp_path, "UNDERLAY_CACHE_DIR": tmp_path / "cache"},
    )


@pytest.mark.parametrize("package", PACKAGES)
def test_each_public_name_that_the_first_release_pickled_loads_as_itself(package):
    """A pickle names the private module of a function or class. Never regenerate the file."""
    file = ROOT / "tests/project/fixtures/public-names-v1.pickle"
    run_code(
        f"""
        import inspect, pickle
        pickles = pickle.load(open({str(file)!r}, "rb"))[{package!r}]
        first = {{name: pickle.loads(data) for name, data in pickles.items()}}
        import underlay_{package} as package
        assert first
        for name, data in pickles.items():
            value = getattr(package, name)
            for loaded in first[name], pickle.loads(data):  # The second, with everything imported.
                if inspect.isclass(value) or inspect.isroutine(value):
                    assert loaded is value, name
                else:
                    assert isinstance(value, type(loaded)), name
        """
    )


def test_the_packages_work_when_the_environment_is_a_plain_dict(tmp_path):
    run_code(
        """
        import os
        os.environ = dict(os.environ)
        from underlay import *

        @memoize
        def double(x):
            return 2 * x * getenv("FACTOR", 1)

        with ProfileSession(quiet=True), span("step"):
            assert double(4) == 8 and double.explain(4).hit
        os.environ["UNDERLAY_CACHE"] = "0"
        default_cache()["key"] = 1
        assert "key" not in default_cache()
        """,
        cwd=tmp_path,
    )


def test_the_manual_lists_every_environment_variable():
    def variables(paths):
        texts = [path.read_text(encoding="utf-8") for path in paths]
        return set(re.findall(r"(?<=[\"'`])UNDERLAY_\w+(?=[\"'`=])", "\n".join(texts)))

    listed = variables([ROOT / "docs/environment.md"])
    assert listed and listed == variables(ROOT.glob("packages/*/src/**/*.py"))


@pytest.mark.parametrize("package", PACKAGES)
def test_every_public_function_and_class_has_a_docstring(package):
    values = {name: getattr(MODULES[package], name) for name in MODULES[package].__all__}
    defined = {n: v for n, v in values.items() if inspect.isclass(v) or inspect.isroutine(v)}
    assert defined
    assert [name for name, value in defined.items() if not value.__doc__] == []


def examples():
    finder = doctest.DocTestFinder()
    for package, name in PUBLIC:
        module = MODULES[package]
        value = getattr(module, name)
        if inspect.isclass(value) or inspect.isroutine(value):
            public = {name: getattr(module, name) for name in module.__all__}
            for test in finder.find(value, name, module=False, globs=public):
                if test.examples:
                    yield pytest.param(test, id=f"{package}.{test.name}")


@pytest.mark.parametrize("test", list(examples()))
def test_docstring_example(test, tmp_path, monkeypatch):
    if any("import torch" in example.source for example in test.examples):
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    test.globs["__name__"] = "__main__"
    output = []
    result = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test, out=output.append)
    assert not result.failed, "".join(output)
