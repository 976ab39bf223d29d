"""The hatch build hook that compiles a package's native modules.

Every `.pyx` file under `src/` becomes one extension module. A module names further C files or
flags in `# distutils:` comments. A `.c` file with a `.pyi` stub beside it is a module too, but an
optional one: if it does not compile, the package is built without it. `CFLAGS` and `LDFLAGS` are
honoured.

To rebuild an editable install after an edit: `python tools/hooks/cython_build.py packages/NAME`.
"""

import os
import shutil
import sys
import tempfile
from contextlib import chdir
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from setuptools import Distribution, Extension
from setuptools.errors import CCompilerError, PlatformError

SOURCE_SUFFIXES = {".pyx", ".pxd", ".pxi", ".c", ".h"}
DIRECTIVES = {"language_level": 3, "embedsignature": False, "binding": True}
# Never -march=native or -ffast-math: a wheel must run on any CPU and keep NaNs.
FLAGS = ["/O2"] if sys.platform == "win32" else ["-O3", "-g0"]


def module_sources(folder: Path) -> list[Path]:
    """The main source file of each module."""
    plain = (path for path in folder.rglob("*.c") if path.with_suffix(".pyi").exists())
    return sorted([*folder.rglob("*.pyx"), *plain])


def compile_modules(root: Path, scratch: Path) -> dict[Path, Path]:
    """Compile into `scratch`. Maps each built file to its place below `src/`."""
    with chdir(root):
        modules = [
            Extension(
                ".".join(source.with_suffix("").parts[1:]),
                [str(source)],
                include_dirs=[str(source.parent)],
                extra_compile_args=FLAGS,
                optional=source.suffix == ".c",
            )
            for source in module_sources(Path("src"))
        ]
        if not all(module.optional for module in modules):
            from Cython.Build import cythonize

            modules = cythonize(  # type: ignore[no-untyped-call]
                modules,
                build_dir=str(scratch / "c"),
                include_path=["src"],
                compiler_directives=DIRECTIVES,
                quiet=True,
            )
        command: Any = Distribution({"ext_modules": modules}).get_command_obj("build_ext")
        command.build_lib, command.build_temp = str(scratch / "lib"), str(scratch / "objects")
        command.ensure_finalized()
        try:
            command.run()
        except (PlatformError, CCompilerError):  # There is no compiler to fail.
            if not all(module.optional for module in modules):
                raise
    built = filter(Path.exists, map(Path, command.get_outputs()))
    return {path: path.relative_to(scratch / "lib") for path in built}


def compile_in_place(root: Path) -> None:
    """Compile beside the source, for an editable install, unless that is up to date."""
    files = list((root / "src").rglob("*"))
    sources = [Path(__file__), *(path for path in files if path.suffix in SOURCE_SUFFIXES)]
    edited = max(path.stat().st_mtime for path in sources)
    modules = [path.with_suffix(EXTENSION_SUFFIXES[0]) for path in module_sources(root / "src")]
    if all(path.exists() and path.stat().st_mtime > edited for path in modules):
        return
    with tempfile.TemporaryDirectory() as scratch:
        for built, place in compile_modules(root, Path(scratch)).items():
            # Renamed into place: writing over a loaded library crashes whoever has it mapped.
            target = root / "src" / place
            os.replace(shutil.copy(built, target.with_suffix(".new")), target)


class CythonBuildHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        if version == "editable":
            compile_in_place(Path(self.root))
            return
        for built, place in compile_modules(Path(self.root), Path(self._scratch.name)).items():
            build_data["force_include"][str(built)] = place.as_posix()
            build_data.update(pure_python=False, infer_tag=True)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()


if __name__ == "__main__":
    for package in sys.argv[1:]:
        compile_in_place(Path(package).resolve())
