"""Where the seven packages are."""

import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
PACKAGES: list[str] = PROJECT["tool"]["hatch"]["metadata"]["hooks"]["custom"]["packages"]
# The folders that hold a pyproject.toml: the meta-package's is the root.
PROJECT_FOLDERS = [ROOT, *(ROOT / "packages" / name for name in PACKAGES)]
# Each import name, and the folder above it, from the root.
SOURCES = {f"underlay_{name}": f"packages/{name}/src" for name in PACKAGES} | {
    "underlay": "packages/underlay/src"
}
