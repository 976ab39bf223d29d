"""Runs a nox session with only Python installed: `python tools/run.py demo`, `... tests`."""

import subprocess
import sys
import venv
from pathlib import Path

if sys.version_info < (3, 11):  # noqa: UP036
    sys.exit(f"underlay needs Python 3.11 or later; this is {sys.version.split()[0]}")

root = Path(__file__).resolve().parent.parent
home = root / ".nox" / "_runner"
python = home / ("Scripts" if sys.platform == "win32" else "bin") / "python"
if not (home / "ready").exists():
    venv.create(home, clear=True, with_pip=True)
    if subprocess.call([python, "-m", "pip", "install", "--quiet", "nox>=2025.2.9"]):
        sys.exit("could not install nox; check that pip can reach a package index")
    (home / "ready").touch()

args = sys.argv[1:] or ["--list"]
select = [] if args[0].startswith("-") else ["--session"]
try:
    sys.exit(subprocess.call([python, "-m", "nox", "-f", root / "noxfile.py", *select, *args]))
except KeyboardInterrupt:
    sys.exit(130)
