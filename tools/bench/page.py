"""Benchmark rows as the Markdown that the performance page holds."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

from .harness import Row

HEADER = "| Work | Peer | Ours | Theirs | Ratio | Goal | Met |\n|---|---|--:|--:|--:|--:|---|"
PEERS = [
    "torch", "numpy", "pyarrow", "nanoarrow", "diskcache", "lmdb", "joblib", "tinygrad", "tqdm",
    "codetiming", "viztracer", "lovely-tensors", "datasets", "exca", "hydra-core", "tyro",
    "pyinstrument", "apache-tvm-ffi",
]  # fmt: skip
SCALES = {
    "s": [(1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")],
    "B": [(1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1, "B")],
}


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _cost(value: float, unit: str) -> str:
    scale, name = next((step for step in SCALES[unit] if value >= step[0]), SCALES[unit][-1])
    return f"{_figure(value / scale)} {name}"


def line(row: Row) -> str:
    goal, met = "", ""
    if row.goal is not None:
        goal, met = _figure(row.goal), "yes" if row.ratio >= row.goal else "**no**"
    costs = _cost(row.ours, row.unit), _cost(row.theirs, row.unit)
    return f"| {' | '.join((row.work, row.peer, *costs, _figure(row.ratio), goal, met))} |"


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return (
        f"{model[1] if model else platform.processor()}, {os.cpu_count()} cores, "
        f"{platform.system()} {platform.machine()}, Python {platform.python_version()}, "
        + ", ".join(f"{name} {version(name)}" for name in PEERS)
        + "."
    )


def write(path: Path, results: dict[str, list[Row]]) -> None:
    """Replace what stands between the page's two markers, with a table for each package."""
    tables: dict[str, list[str]] = {}
    for module, rows in results.items():
        tables.setdefault(module.partition("_")[0], []).extend(map(line, rows))
    parts = [f"### {name}\n\n{HEADER}\n" + "\n".join(rows) for name, rows in tables.items()]
    start, end = "<!-- results -->", "<!-- /results -->"
    before, _, rest = path.read_text(encoding="utf-8").partition(start)
    after = rest.partition(end)[2]
    path.write_text("\n\n".join([before + start, machine(), *parts, end + after]), encoding="utf-8")
