"""The hatch metadata hook that tells an installer where the six packages are.

No install may look up an `underlay-*` name on an index, where a stranger could own it:

- A checkout refers to its own folders.
- pip's temporary clone of a git URL refers to the origin and commit, because pip deletes the clone
  but may keep the wheel in its cache.
- An sdist, and so the wheel built from it, pins the version. Install those together.
- An editable install refers to nothing: its siblings are named on the same command line.
"""

import subprocess
import traceback
from pathlib import Path
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface


def _git(root: Path, *args: str) -> str:
    return subprocess.check_output(["git", *args], cwd=root, text=True).strip()


def _is_pip_clone(root: Path) -> bool:
    # pip clones into pip-req-build-*/ for a bare URL, and below pip-install-*/ or the like for a
    # named one.
    made_by_pip = root.name.startswith("pip-req-build-") or root.parent.name.startswith(
        ("pip-install-", "pip-wheel-", "pip-download-")
    )
    return made_by_pip and (root / ".git").exists()


def _origin(root: Path) -> str:
    url = _git(root, "config", "--get", "remote.origin.url")
    if "://" not in url:
        url = Path(url).as_uri()
    # pip 23 rejects a file URL that has no host.
    return f"git+{url.replace('file:///', 'file://localhost/')}@{_git(root, 'rev-parse', 'HEAD')}"


class SiblingsHook(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        root, names = Path(self.root), self.config["packages"]
        # Hatchling does not tell a metadata hook what is being built; the standard name of the
        # backend function that was called does.
        callers = {frame.f_code.co_name for frame, _ in traceback.walk_stack(None)}
        if callers & {"build_editable", "prepare_metadata_for_build_editable"}:
            siblings = []
        elif "build_sdist" in callers or (root / "PKG-INFO").exists():
            version = (root / "VERSION").read_text().strip()
            siblings = [f"underlay-{name}=={version}" for name in names]
        elif _is_pip_clone(root):
            origin = _origin(root)
            siblings = [
                f"underlay-{name} @ {origin}#subdirectory=packages/{name}" for name in names
            ]
        else:
            siblings = [
                f"underlay-{name} @ {(root / 'packages' / name).as_uri()}" for name in names
            ]
        metadata["dependencies"] = siblings + self.config["dependencies"]
