"""The time to import each package, in new interpreters."""

import os
import statistics
import subprocess
import sys

from .harness import Row

PACKAGES = ["helpers", "config", "diskcache", "patching", "profiling", "bufferview"]


def import_seconds(*modules):
    # -S keeps `.pth` files from loading standard modules ahead of the clock, to everyone's gain.
    program = (
        "import os; from time import perf_counter as now; t = now(); import {}; print(now() - t)"
    )
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    env.pop("PYTHONDONTWRITEBYTECODE", None)

    def once(module):
        command = [sys.executable, "-S", "-c", program.format(module)]
        return float(subprocess.check_output(command, env=env))

    rounds = [[once(module) for module in modules] for _ in range(10)]
    return [statistics.median(samples) for samples in zip(*rounds[1:], strict=True)]


def bench_helpers():
    ours, theirs = import_seconds("underlay_helpers", "tinygrad.helpers")
    yield Row("`import underlay_helpers`", "`import tinygrad.helpers`", ours, theirs, goal=10)


def bench_budgets():
    budgets = {"underlay": 0.005} | {f"underlay_{name}": 0.040 for name in PACKAGES}
    for (module, budget), seconds in zip(budgets.items(), import_seconds(*budgets), strict=True):
        yield Row(f"`import {module}`", "its budget", seconds, budget, goal=1)
