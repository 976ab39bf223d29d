"""Runs the programs of the key table, each as if it were alone, and reports which recomputed."""

import contextlib
import importlib
import io
import json
import sys
import types
import warnings
from pathlib import Path


def decorator(cache: str, directory: str):
    if cache == "joblib":
        return importlib.import_module("joblib").Memory(directory, verbose=0).cache
    if cache == "python-diskcache":
        return importlib.import_module("diskcache").Cache(directory).memoize(typed=True)
    return importlib.import_module("underlay_diskcache").Cache(directory).memoize


def play(cache: str, folder: str, directory: str) -> str:
    sys.modules["caching"] = types.SimpleNamespace(memoize=decorator(cache, directory))
    before, path = set(sys.modules), sys.path.copy()
    sys.path[:0] = [folder, str(Path(folder, "installed"))]
    printed = io.StringIO()
    try:
        with (
            contextlib.chdir(folder),
            contextlib.redirect_stdout(printed),
            warnings.catch_warnings(),
        ):
            warnings.simplefilter("ignore")
            warnings.filterwarnings("error", ".*(its own key|not cached)")
            importlib.import_module("main")
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    finally:
        sys.path[:] = path
        for name in set(sys.modules) - before:
            if folder in str(getattr(sys.modules[name], "__spec__", "")):
                del sys.modules[name]
    return "recompute" if "ran" in printed.getvalue().split() else "hit"


if __name__ == "__main__":
    outcomes = [play(*job) for job in json.load(sys.stdin)]
    Path(sys.argv[1]).write_text(json.dumps(outcomes), encoding="utf-8")
