"""What must recompute and what must still hit, as programs that are run, edited and run again.

The `.txt` files here hold the cases. `## Title` starts a group, and `== recompute: name` or
`== hit: name` a case. Its lines are `main.py`, up to any `-- other/file`. `<<old::new>>` marks an
edit. A program prints `ran` when its memoized function runs. One that does not use `memoize` itself
gets a memoized function that takes its `value`, or that calls its `g()`.
"""

import json
import re
import subprocess
import sys
from dataclasses import dataclass
from os import environ
from pathlib import Path

HERE = Path(__file__).parent
_EDIT = re.compile(r"<<(.*?)::(.*?)>>", re.DOTALL)
_TAKES_VALUE = '\n@memoize\ndef f(value):\n    print("ran")\nf(value)\n'
_CALLS_G = '\n@memoize\ndef f():\n    print("ran")\n    return g()\nf()\n'


@dataclass(frozen=True)
class Case:
    group: str
    expected: str
    name: str
    text: str

    def write(self, folder: Path, edited: bool) -> None:
        text = _EDIT.sub(lambda edit: edit[1 + edited], self.text)
        main, *rest = re.split(r"^-- (\S+)\n", text, flags=re.MULTILINE)
        if "memoize" not in main:
            main += _CALLS_G if re.search(r"\bg\b", main) else _TAKES_VALUE
        files = {"main.py": f"from caching import memoize\n{main}"}
        for name, content in (files | dict(zip(rest[::2], rest[1::2], strict=True))).items():
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.exists() or path.read_text(encoding="utf-8") != content:
                path.write_text(content, encoding="utf-8")


def load(*tables: str) -> list[Case]:
    cases = []
    for table in tables:
        text = (HERE / f"{table}.txt").read_text(encoding="utf-8")
        for section in re.split(r"^## ", text, flags=re.MULTILINE)[1:]:
            group, _, body = section.partition("\n")
            parts = re.split(r"^== (recompute|hit): (.*)\n", body, flags=re.MULTILINE)[1:]
            cases += [Case(group, *parts[start : start + 3]) for start in range(0, len(parts), 3)]
    return cases


def run(cases: list[Case], caches: list[str], root: Path) -> dict[str, list[str]]:
    """Give each cache's outcome for each case: "recompute", "hit", or the error that it met.

    The two runs are two processes, with different hash seeds.
    """
    runs = []
    for edited in (False, True):
        jobs = []
        for number, case in enumerate(cases):
            moved = edited and "project folder moves" in case.name
            folder = root / f"{'moved' if moved else 'project'}{number}"
            case.write(folder, edited)
            jobs += [(cache, str(folder), str(root / f"{cache}{number}")) for cache in caches]
        report = root / "report.json"
        subprocess.run(
            [sys.executable, "-B", HERE / "play.py", report],
            input=json.dumps(jobs),
            text=True,
            check=True,
            env={**environ, "PYTHONHASHSEED": str(1 + edited)},
        )
        runs.append(json.loads(report.read_text(encoding="utf-8")))
    outcomes = [
        second if first == "recompute" else f"at first: {first}"
        for first, second in zip(*runs, strict=True)
    ]
    return {cache: outcomes[index :: len(caches)] for index, cache in enumerate(caches)}
