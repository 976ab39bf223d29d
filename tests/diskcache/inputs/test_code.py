"""Code that no key could reach. Python 3.11 cannot tell which functions ran."""

import functools
import importlib.util
import logging.config
import pickle
import runpy
import sys
import threading
import warnings
from pathlib import Path

import pytest

from underlay_diskcache import memoize

from .conftest import computes, follows, put

SEES_FUNCTIONS = sys.version_info >= (3, 12)
PLUGIN = """
    import codecs
    from underlay_diskcache import memoize

    SCALE = {scale}

    def helper():
        return {helper}

    {definition}

    def unrelated():
        return {unrelated}

    codecs.register_error("plugin", handler)
"""
HANDLERS = {
    "function": "def handler(error): return str(SCALE * helper()), error.end",
    "lambda": "handler = [lambda error: (str(SCALE * helper()), error.end)][0]",
    "method": """class Handler:
        def handle(self, error): return str(SCALE * helper()), error.end
    handler = Handler().handle""",
    "memoized": "@memoize(ignore='e')\n    def handler(e): return str(SCALE * helper()), 1",
}


def through_a_registry():
    return "é".encode("ascii", "plugin")


def in_another_thread():
    found = []
    thread = threading.Thread(target=lambda: found.append(through_a_registry()))
    thread.start()
    thread.join()
    return found


@pytest.mark.parametrize("call", [through_a_registry, in_another_thread])
@pytest.mark.parametrize("kind", HANDLERS)
def test_a_function_that_ran_through_a_registry_counts_from_3_12(kind, call, load):
    values = {"scale": 1, "helper": 1, "unrelated": 1, "definition": HANDLERS[kind]}

    def edit(**changes):
        values.update(changes)
        return load("plugin", PLUGIN.format(**values))

    edit()
    call()  # A memoized handler will hit, and so not run.
    function = memoize(call)
    if not SEES_FUNCTIONS:
        assert computes(function) and function.explain().inputs == []
        return
    follows(function, edit=lambda: edit(helper=2))
    follows(function, edit=lambda: edit(scale=3))
    follows(function, edit=lambda: setattr(sys.modules["plugin"], "SCALE", 5))
    edit(scale="3  # A comment.", unrelated=1 if kind == "lambda" else 2)
    assert not computes(function)
    edit(helper=7)
    assert any("plugin" in reason for reason in function.explain().reasons)


def test_a_callback_that_the_key_was_told_to_ignore_does_not_count(load):
    callbacks = load("callbacks", "def report(): return 1")
    work = memoize(lambda report: report() and None, ignore="report")
    work(callbacks.report)
    assert work.explain(None).hit and work.explain(None).inputs == []


def by_spec():
    spec = importlib.util.spec_from_file_location("loaded", "conf/" + "settings.py"[:99])
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.VALUE


def by_runpy():
    return runpy.run_path("conf/" + "settings.py"[:99])["VALUE"]


@pytest.mark.parametrize("run", [by_spec, by_runpy])
def test_a_python_file_that_is_run_by_its_path_counts(run, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    put("conf/settings.py", "VALUE = 1")
    follows(memoize(run), edit=lambda: put("conf/settings.py", "VALUE = 22"))


NOISY = """
    import linecache, traceback, warnings
    from underlay_diskcache import memoize

    @memoize
    def noisy():  # {}
        linecache.clearcache()
        warnings.warn("careful")
        return len(traceback.format_stack(limit=1))

    @memoize
    def own_text():
        with open(__file__) as file:
            return file.read()
"""


def test_source_counts_when_the_user_reads_it_and_not_when_python_shows_it(load):
    with warnings.catch_warnings(action="always"):
        first = load("noisy", NOISY.format("one"))
        first.noisy(), first.own_text()
        second = load("noisy", NOISY.format("another comment"))
        assert not computes(second.noisy) and "another comment" in second.own_text()


def test_a_module_whose_name_starts_like_one_of_pythons_is_the_users(load):
    names = memoize(load("inspect_data", "import os; names = lambda: os.listdir('d')").names)
    put("d/a")
    follows(names, edit=lambda: put("d/b"))


def test_an_import_is_no_input(load, folder):
    load("anchor", "")
    put("late/__init__.py", "import json"), put("late/part.py", "")
    function = memoize(lambda: pickle.loads(b"clate.part\n__name__\n."))
    try:
        function()
    finally:
        sys.modules.pop("late", None), sys.modules.pop("late.part", None)
    put("new.py")
    assert not computes(function)
    assert not [each for each in function.explain().inputs if "folder" in each or "missing" in each]


MODELS = """
    class Base:
        def run(self): return self.SCALE * {factor}

    class Model(Base):
        SCALE = {scale}

    def unrelated(): return {unrelated}
"""


@pytest.mark.parametrize("wrap", [lambda read: read, functools.cache], ids=["plain", "cached"])
def test_the_class_of_a_pickled_model_counts(wrap, load):
    def edit(factor=1, scale=1, unrelated=1):
        getattr(read, "cache_clear", bool)()
        return load("models", MODELS.format(factor=factor, scale=scale, unrelated=unrelated))

    read = wrap(lambda: pickle.loads(Path("model.pkl").read_bytes()))
    Path("model.pkl").write_bytes(pickle.dumps(edit().Model()))
    score = memoize(lambda n: read().run())
    score(0)
    follows(score, 1, edit=lambda: edit(factor=2))
    follows(score, 1, edit=lambda: edit(factor=2, scale=3))
    edit(factor=2, scale=3, unrelated=2)
    assert not computes(score, 1)


def test_a_module_that_a_library_imports_by_name_counts_for_later_calls_too(load):
    def unload(size):
        load("sizes", f"SIZE = {size}"), sys.modules.pop("sizes")

    resolve = logging.config.BaseConfigurator({}).resolve
    size = memoize(lambda n: resolve("sizes.SIZE"), ignore="resolve")
    unload(1), size(0)
    follows(size, 1, edit=lambda: unload(2))
    follows(size, 1, edit=lambda: load("sizes", "SIZE = 3"))
    unload("3  # A comment.")
    assert not computes(size, 1)


def test_the_class_of_a_method_that_ran_counts_from_3_12(load):
    source = """
        import codecs
        class Handler:
            TEXT = "{}"
            @classmethod
            def handle(cls, error): return cls.TEXT, error.end
        codecs.register_error("plugin", Handler.handle)
    """
    load("plugin", source.format("one"))
    function = memoize(through_a_registry)
    function(), load("plugin", source.format("two"))
    assert computes(function) == SEES_FUNCTIONS
