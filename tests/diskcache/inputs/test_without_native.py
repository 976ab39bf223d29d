"""With no compiler, or with the native library switched off, Python's own events serve."""

import os
import zipfile
from pathlib import Path

import pytest

from tests.support import ROOT, run_code, run_python

from .conftest import WITHOUT_NATIVE

pytestmark = pytest.mark.native


def test_all_that_needs_no_native_reader_still_holds():
    here = Path(__file__).parent
    options = [
        "-q",
        "-x",
        "-p",
        "no:cacheprovider",
        "-m",
        "not native",
        f"--basetemp={os.getcwd()}/t",
    ]
    run_python("-m", "pytest", here, *options, cwd=ROOT, env={WITHOUT_NATIVE: 1})


def test_a_text_argument_or_constant_that_names_a_file_counts_as_read(folder):
    pytest.importorskip("pyarrow")
    run_code(
        """
        import pyarrow
        from underlay_diskcache import memoize

        NAME = "global.txt"

        @memoize
        def read(names):
            return [pyarrow.OSFile(name).read() for name in (*names, NAME, "constant.txt")]

        for text in "12":
            for name in "argument", "global", "constant":
                with open(name + ".txt", "w") as file:
                    file.write(text)
                if text == "2":
                    assert read.explain(["argument.txt"]).reasons == [f"file `{name}.txt` changed"]
                    read(["argument.txt"])
            read(["argument.txt"])
        """,
        env={"UNDERLAY_CACHE_NATIVE": 0, "UNDERLAY_CACHE_DIR": folder / "cache"},
    )


@pytest.mark.parametrize("compiler", ["cc", "no-such-compiler"])
def test_the_wheel_is_built_with_a_compiler_or_without(compiler, folder):
    pytest.importorskip("hatchling"), pytest.importorskip("setuptools")
    build = f"from hatchling.build import build_wheel; build_wheel({str(folder)!r})"
    run_code(build, cwd=ROOT / "packages/diskcache", env={"CC": compiler})
    [wheel] = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        compiled = [name for name in archive.namelist() if name.endswith(".so")]
    assert len(compiled) == (compiler == "cc") != wheel.name.endswith("py3-none-any.whl")
