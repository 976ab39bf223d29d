"""Runs the benchmarks: `python -m tools.bench [MODULE ...] [-k TEXT]`.

A module here has generator functions named `bench_*`. Each checks that the contenders agree, then
yields `Row`s. Every module runs in a new interpreter, so that none warms or burdens the next.
A run of everything rewrites the table in `docs/performance.md`.
"""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from . import page
from .runner import measure

MODULES = [
    "helpers", "config", "diskcache", "diskcache_memoize", "diskcache_inputs", "diskcache_each",
    "diskcache_remote", "patching", "profiling", "bufferview", "bufferview_tables", "imports",
]  # fmt: skip


def main() -> None:
    parser = argparse.ArgumentParser(prog="nox -s bench --", description=__doc__)
    parser.add_argument("modules", nargs="*", metavar="MODULE", help=", ".join(MODULES))
    parser.add_argument("-k", default="", metavar="TEXT", help="only functions named with TEXT")
    args = parser.parse_args()
    if unknown := set(args.modules) - set(MODULES):
        parser.error(f"no benchmark named {', '.join(unknown)}; choose from {', '.join(MODULES)}")
    print(page.machine(), page.HEADER, sep="\n\n")
    results = {}
    for name in args.modules or MODULES:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            results[name] = pool.submit(measure, name, args.k).result()
    if not args.modules and not args.k:
        page.write(Path(__file__).parents[2] / "docs" / "performance.md", results)


if __name__ == "__main__":
    main()
