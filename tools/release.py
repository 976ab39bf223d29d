"""Builds the seven packages into dist/: `python -m tools.release [NEW_VERSION]`."""

import shutil
import subprocess
import sys
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from email import message_from_bytes
from pathlib import Path

from packaging.version import InvalidVersion, Version

from .layout import PACKAGES, PROJECT_FOLDERS, ROOT


def next_version(text: str, current: str) -> str:
    try:
        version = Version(text)
    except InvalidVersion:
        sys.exit(f"{text!r} is not a version; write one such as 0.2.0 or 1.0.0rc1")
    if version < Version(current):
        sys.exit(f"{version} is older than the current version, {current}")
    return str(version)


def wheel_faults(wheel: Path, version: str) -> list[str]:
    """What would make this wheel unfit to publish."""
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        metadata = message_from_bytes(
            archive.read(next(name for name in names if name.endswith(".dist-info/METADATA")))
        )
    requires = metadata.get_all("Requires-Dist", [])
    siblings = {line for line in requires if line.startswith("underlay")}
    is_meta = metadata["Name"] == "underlay"
    pins = {f"underlay-{name}=={version}" for name in PACKAGES if is_meta}
    faults = [f"refers to a location: {line}" for line in requires if "://" in line]
    faults += [f"ships {name}" for name in names if name.endswith((".c", ".h", ".pyx", ".pyc"))]
    faults += [
        f"lacks {needed}"
        for needed in ("py.typed", "_version.py", "LICENSE")
        if not any(name.endswith(f"/{needed}") for name in names)
    ]
    if metadata["Version"] != version:
        faults.append(f"has version {metadata['Version']}, not {version}")
    if siblings != pins:
        faults.append(f"requires {sorted(siblings)}, not {sorted(pins)}")
    return [f"{wheel.name} {fault}" for fault in faults]


def build(version: str) -> None:
    """Replace dist/, only if all seven build and are fit to publish."""
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as pool:

        def build_one(folder: Path) -> str:
            # With no flag, `build` makes the wheel from the sdist, which proves the sdist too.
            command = [sys.executable, "-m", "build", "--outdir", scratch, str(folder)]
            result = subprocess.run(command, capture_output=True, text=True)
            return f"{folder}:\n{result.stdout}{result.stderr}" if result.returncode else ""

        faults = list(filter(None, pool.map(build_one, PROJECT_FOLDERS)))
        for wheel in Path(scratch).glob("*.whl"):
            faults += wheel_faults(wheel, version)
        if faults:
            sys.exit("\n".join(faults))
        shutil.rmtree(ROOT / "dist", ignore_errors=True)
        (ROOT / "dist").mkdir()
        for path in sorted(Path(scratch).iterdir()):
            print(shutil.copy(path, ROOT / "dist"))


def main(args: list[str]) -> None:
    # Each build writes its package's `_version.py`, which an editable install reads.
    files = [ROOT / "VERSION", *ROOT.glob("packages/*/src/*/_version.py")]
    before = {path: path.read_text() for path in files}
    current = before[ROOT / "VERSION"].strip()
    version = next_version(args[0], current) if args else current
    try:
        (ROOT / "VERSION").write_text(f"{version}\n")
        build(version)
    except BaseException:
        for path, text in before.items():
            path.write_text(text)
        raise


if __name__ == "__main__":
    main(sys.argv[1:])
