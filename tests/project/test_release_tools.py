"""The checks that guard a release can fail."""

import shutil
import zipfile

import pytest

from tests.support import ROOT

pytest.importorskip("griffe")
from tools import api, release


@pytest.fixture
def copy(tmp_path):
    shutil.copytree(
        ROOT / "packages",
        tmp_path / "packages",
        ignore=shutil.ignore_patterns("*.so", "__pycache__"),
    )
    return tmp_path


def edit(root, pattern, old, new):
    [path] = [path for path in root.glob(f"packages/{pattern}") if old in path.read_text()]
    path.write_text(path.read_text().replace(old, new))


def test_an_addition_is_no_break(copy):
    edit(copy, "helpers/**/*.py", "def word_wrap(text: str,", "def word_wrap(text: str, /,")
    edit(copy, "helpers/**/*.py", '    "prod",\n', "")
    assert api.breaks(copy, ROOT) == []


def test_a_lost_name_or_argument_is_a_break(copy):
    edit(copy, "helpers/**/*.py", "wrap: int = 80", "width: int = 80")
    edit(copy, "helpers/**/*.py", "def polyN(", "def horner(")
    edit(copy, "helpers/**/__init__.py", "polyN", "horner")
    edit(copy, "bufferview/**/*.pyi", "def copy_into(", "def copy_to(")
    found = "\n".join(api.breaks(ROOT, copy))
    assert "word_wrap" in found and "polyN" in found and "copy_into" in found


def test_a_lost_base_is_a_break_unless_it_was_private(copy):
    edit(copy, "diskcache/**/*.py", "class FetchError(OSError)", "class FetchError(Exception)")
    edit(copy, "helpers/**/*.py", "class disable_gc:", "class _Base: ...\nclass disable_gc(_Base):")
    assert ["FetchError" in line for line in api.breaks(ROOT, copy)] == [True]
    assert not any("disable_gc" in line for line in api.breaks(copy, ROOT))


def test_a_wheel_that_points_at_a_folder_is_unfit(tmp_path):
    wheel = tmp_path / "underlay-1-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("underlay/_core.c", "")
        archive.writestr(
            "underlay-1.dist-info/METADATA",
            "Name: underlay\nVersion: 1\nRequires-Dist: underlay-config @ file:///src/config\n",
        )
    faults = "\n".join(release.wheel_faults(wheel, "2"))
    for fault in "refers to a location", "ships underlay/_core.c", "lacks py.typed", "version 1":
        assert fault in faults


@pytest.mark.parametrize(("text", "message"), [("soon", "not a version"), ("0.9", "older")])
def test_a_release_needs_a_version_that_is_not_older(text, message):
    assert release.next_version("v1.1.0-RC1", "1.0") == "1.1.0rc1"
    with pytest.raises(SystemExit, match=message):
        release.next_version(text, "1.0")
