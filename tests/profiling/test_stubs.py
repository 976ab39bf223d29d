import sys

import pytest

from tests.support import ROOT, run_python, write

# What Cython adds to a module, and what the recorder imports.
NOT_IN_STUBS = r"underlay_profiling\.\w+\.\w+\.(__test__|MAX_TEXT|OTHER_SPANS|PAUSED|modules)"
# From Python 3.13, these compiled functions of no arguments are said to take a `self`.
if sys.version_info >= (3, 13):
    WITHOUT_ARGUMENTS = "automatic_writers|forget|free_heap|now|resident_bytes|start_burst"
    NOT_IN_STUBS += rf"|underlay_profiling\._recording\.recorder\.({WITHOUT_ARGUMENTS})"
CONFIG = """
    [mypy]
    follow_imports = silent
    [mypy-torch.*,numpy.*]
    follow_imports = skip
    follow_imports_for_stubs = True
    ignore_missing_imports = True
"""


def test_the_stubs_match_the_compiled_modules(tmp_path):
    pytest.importorskip("mypy")
    result = run_python(
        *("-m", "mypy.stubtest", "underlay_profiling._recording.recorder"),
        *("underlay_profiling._formats.columns", "underlay_profiling._libraries.torch_spans"),
        *("--mypy-config-file", write(tmp_path / "mypy.ini", CONFIG)),
        *("--allowlist", write(tmp_path / "allowed.txt", NOT_IN_STUBS)),
        cwd=tmp_path,
        env={"MYPYPATH": ROOT / "packages/profiling/src"},
    )
    assert "no issues found in 3 modules" in result.stdout
