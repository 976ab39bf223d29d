"""Proves each way of installing, in new environments outside the checkout.

Needs the wheels in dist/. The git URLs install the last commit, not the working tree.
"""

import os
import subprocess
import sys
import tempfile
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .layout import PACKAGES, ROOT

AT_WORK = {
    "helpers": "assert ceildiv(7, 2) == 4 and list(trange(2, disable=True)) == [0, 1]",
    "config": """
LEVEL = ContextVar("INSTALL_CHECK_LEVEL", 1)
with Context(INSTALL_CHECK_LEVEL=2):
    assert LEVEL.value == 2
assert LEVEL.value == 1
""",
    "diskcache": """
@Cache("cache").memoize
def square(x):
    return x * x
assert square(7) == 49 and square.explain(7).hit and square(7) == 49

from pathlib import Path
@Cache("cache").memoize
def read(name):
    return Path(name).read_text()
for text in ("one", "two", "one"):
    Path("input.txt").write_text(text)
    assert read("input.txt") == text and read.explain("input.txt").hit
""",
    "patching": """
import colorsys
assert not check(colorsys.rgb_to_hsv, lambda b, g, r: 0).ok
with patch(colorsys, "rgb_to_hsv", lambda r, g, b: "patched"):
    assert colorsys.rgb_to_hsv(0, 0, 0) == "patched"
""",
    "profiling": """
with ProfileSession(quiet=True) as report, span("step"):
    pass
report.save("run.html")
report.save("run.json")
assert load_report("run.json").stats["step"].count == 1
""",
    "bufferview": """
import array, nanoarrow
numbers = view(array.array("f", [1, 2, 6]))
assert numbers.stats().mean == 3 and nanoarrow.Array(numbers).to_pylist() == [1, 2, 6]
""",
}

NO_COMPILER = dict.fromkeys(["CC", "CXX", "LDSHARED"], "no-such-compiler")

# Only an install from a file, folder or repository leaves a direct_url.json.
PROVENANCE = """
from importlib.metadata import distributions
found = {{d.name.lower().replace("_", "-"): d for d in distributions()}}
ours = {{name for name in found if name.startswith("underlay")}}
assert ours == {expected!r}, ours
assert all(found[name].read_text("direct_url.json") for name in ours), "came from an index"
assert not {{"torch", "numpy", "pyarrow"}} & set(found)
"""


def prove(title: str, requirements: list[str], package: str | None, compiler: bool = True) -> bool:
    """Install `requirements`, then use one package alone, or the meta-package if `None`."""
    names = [package] if package else PACKAGES
    expected = {f"underlay-{name}" for name in names} | (set() if package else {"underlay"})
    module = f"underlay_{package}" if package else "underlay"
    program = [PROVENANCE.format(expected=expected), f"from {module} import *"]
    with tempfile.TemporaryDirectory() as folder:
        venv.create(Path(folder, "env"), with_pip=True)
        scripts = Path(folder, "env", "Scripts" if sys.platform == "win32" else "bin")
        commands: list[list[str | Path]] = [
            [scripts / "python", "-m", "pip", "install", *requirements],
            [scripts / "python", "-m", "pip", "check"],
            [
                scripts / "python",
                "-I",
                "-c",
                "\n".join(program + [AT_WORK[name] for name in names]),
            ],
        ]
        if not package:
            commands.append([scripts / "underlay", "cache", "stats", "--dir", "cache"])
        env = {**os.environ, "XDG_CONFIG_HOME": folder, **({} if compiler else NO_COMPILER)}
        for command in commands:
            result = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
            if result.returncode:
                print(f"FAILED  {title}\n{result.stdout}{result.stderr}", flush=True)
                return False
    print(f"ok      {title}", flush=True)
    return True


def main() -> None:
    wheels = {path.name.partition("-")[0]: str(path) for path in ROOT.glob("dist/*.whl")}
    if len(wheels) != len(PACKAGES) + 1:
        sys.exit("expected seven wheels in dist/; run `nox -s build` first")
    url = "git+" + ROOT.as_uri().replace("file:///", "file://localhost/")
    cases: list[tuple[str, list[str], str | None]] = [
        ("underlay, from the checkout", [str(ROOT)], None),
        ("underlay, from a git URL", [url], None),
        ("underlay, from the wheels", list(wheels.values()), None),
        *(
            (f"{name} alone, from its wheel", [wheels[f"underlay_{name}"]], name)
            for name in PACKAGES
        ),
    ]
    bare = [
        (f"{name}, from a git URL with no compiler", [f"{url}#subdirectory=packages/{name}"], name)
        for name in ("config", "diskcache")
    ]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = list(pool.map(lambda case: prove(*case), cases))
        passed += pool.map(lambda case: prove(case[0], case[1], case[2], compiler=False), bare)
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
