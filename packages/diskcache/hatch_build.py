"""Loads the shared Cython hook: from `tools/` in a checkout, from beside this file in an sdist."""

import runpy
from pathlib import Path

_root = Path(__file__).parent
_folder = _root if (_root / "PKG-INFO").exists() else _root.parents[1] / "tools" / "hooks"
CythonBuildHook = runpy.run_path(str(_folder / "cython_build.py"))["CythonBuildHook"]
