"""Runs the `bench_*` functions of one module."""

import importlib

from . import page
from .harness import Row


def measure(name: str, only: str) -> list[Row]:
    rows = []
    for title, function in vars(importlib.import_module(f"tools.bench.{name}")).copy().items():
        if title.startswith("bench_") and only in title:
            for row in function():
                print(page.line(row), flush=True)
                rows.append(row)
    return rows
