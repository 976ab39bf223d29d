"""Calls that use underlay's own objects keep the keys of version 0.1.0, wherever its files move."""

import json
import sys

from tests.support import run_code
from tools.layout import ROOT

from . import differential

KEYS = """
    import contextlib, importlib, json, pathlib, sys
    from tests.diskcache.keys import differential
    from underlay_diskcache import memoize

    for name in "bufferview config diskcache helpers patching profiling".split():
        importlib.import_module(f"underlay_{name}").__version__ = "0.1.0"
    keys = {}
    for program in differential.load(differential.OBJECTS / "underlay.txt"):
        module = differential.build(program.source(0, False), pathlib.Path.cwd())
        keys[program.name] = module.call(memoize(module.observe).key)
    print(json.dumps(keys, indent=0))
"""

if sys.version_info[:2] == (3, 11):  # A key holds the version of Python.

    def test_keys_are_those_that_the_first_release_gave(tmp_path):
        env = {"PYTHONPATH": differential.path_with(ROOT), "PYTHONDONTWRITEBYTECODE": 1}
        keys = json.loads(run_code(KEYS, cwd=tmp_path, env=env).stdout)
        released = json.loads((differential.OBJECTS / "keys-0.1.0.json").read_text())
        if sys.version_info[2] != 7:  # What an enum holds differs between releases of 3.11.
            released = {name: key for name, key in released.items() if "enum." not in name}
        assert len(released) > 10
        assert {name: keys[name] for name in released} == released
