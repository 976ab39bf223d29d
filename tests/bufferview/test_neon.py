"""The kernels for ARM, cross-compiled and run in an emulator."""

import shutil
from pathlib import Path

import pytest

from tests.support import ROOT, run

PACKAGE = ROOT / "packages/bufferview/src/underlay_bufferview"
COMPILER, EMULATOR = "aarch64-linux-gnu-gcc", "qemu-aarch64"


@pytest.mark.skipif(
    not (shutil.which(COMPILER) and shutil.which(EMULATOR)),
    reason=f"needs {COMPILER} and {EMULATOR}",
)
def test_the_neon_variant_gives_the_portable_results(tmp_path):
    sources = Path(__file__).with_name("compare_variants.c"), *PACKAGE.glob("_kernels/*.c")
    flags = "-O3", "-Wall", "-Werror", "-static", "-pthread", f"-I{PACKAGE}"
    env = {"LD_PRELOAD": ""}  # a sanitizer that the tests run under is not for these programs
    run(COMPILER, *flags, *sources, "-lm", "-o", tmp_path / "compare", env=env)
    assert run(EMULATOR, tmp_path / "compare", env=env).stdout == "neon 1048\n"
