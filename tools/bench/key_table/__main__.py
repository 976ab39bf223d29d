"""`python -m tools.bench.key_table` runs the table on three caches, and rewrites its page."""

import tempfile
from collections import Counter
from importlib.metadata import version
from pathlib import Path

from . import HERE, load, run

CACHES = {"underlay": "underlay-diskcache", "joblib": "joblib", "python-diskcache": "diskcache"}
PAGE = HERE.parents[2] / "docs" / "diskcache" / "comparison.md"


def verdict(expected: str, outcome: str) -> str:
    if outcome == expected:
        return "right"
    return {"hit": "**stale**", "recompute": "needless miss"}.get(outcome, "error")


def table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def main() -> None:
    cases = load("code", "libraries", "values", "arrays", "frames", "models")
    with tempfile.TemporaryDirectory() as root:
        outcomes = run(cases, list(CACHES), Path(root))
    verdicts = {
        case: [verdict(case.expected, outcomes[cache][number]) for cache in CACHES]
        for number, case in enumerate(cases)
    }
    totals = [Counter(column) for column in zip(*verdicts.values(), strict=True)]
    kinds = ("right", "**stale**", "needless miss", "error")
    header = [f"{name} {version(distribution)}" for name, distribution in CACHES.items()]
    summary = [[kind, *(str(total[kind]) for total in totals)] for kind in kinds]
    parts = [table([f"Of {len(cases)} cases", *header], summary)]
    for group in dict.fromkeys(case.group for case in cases):
        rows = [
            [case.name.replace("_", "\\_"), case.expected, *found]
            for case, found in verdicts.items()
            if case.group == group
        ]
        parts += [f"## {group}", table(["Change", "Must", *CACHES], rows)]
    marker = "<!-- results -->"
    introduction = PAGE.read_text(encoding="utf-8").partition(marker)[0]
    PAGE.write_text("\n\n".join([introduction + marker, *parts]) + "\n", encoding="utf-8")
    print(parts[0])


if __name__ == "__main__":
    main()
