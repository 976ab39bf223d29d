"""Code that no key could reach. Python 3.11 cannot tell which functions ran."""

import importlib.util
import pickle
import runpy
import sys
import threading
import warnings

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
