"""`underlay` re-exports the six packages, lazily and with their types."""

from importlib import import_module

import pytest

import underlay
from tests.support import ROOT, run_code, run_python, write
from tools import exports
from tools.layout import PACKAGES


def test_the_generated_lists_are_current():
    for path, text in exports.files().items():
        assert path.read_text() == text, "run: python -m tools.exports"


@pytest.mark.parametrize("name", PACKAGES)
def test_every_spelling_gives_the_same_objects(name):
    package = import_module(f"underlay_{name}")
    assert getattr(underlay, name) is import_module(f"underlay.{name}") is package
    for public in set(package.__all__) - {"diskcache"}:
        assert getattr(underlay, public) is getattr(package, public)
        assert public in dir(underlay)


def test_a_name_loads_only_its_own_package():
    result = run_code("""
        import sys
        from underlay import prod
        from underlay.config import Option
        import underlay.patching
        print(sorted(n for n in sys.modules if n.startswith("underlay_") and "." not in n))
        print(underlay.patching.__name__, underlay.diskcache.__name__, hasattr(underlay, "nothing"))
    """)
    assert result.stdout.splitlines() == [
        "['underlay_config', 'underlay_helpers', 'underlay_patching']",
        "underlay_patching underlay_diskcache False",
    ]


def test_type_checkers_see_through_the_reexports_and_decorators(tmp_path):
    pytest.importorskip("mypy")
    program = write(
        tmp_path / "program.py",
        """\
        import underlay
        import underlay.helpers
        from underlay import fretry, memoize, span, view
        from underlay.diskcache import Cache

        @span("outer")
        @fretry(max_retries=1)
        def timed(x: int) -> str: return ""

        @memoize(version=2)
        def cached(x: int) -> str: return ""

        fine: tuple[str, str, int, int] = timed(1), cached(1), view(b"").ndim, len(Cache())
        timed("one")
        cached("one")
        underlay.memoise
        underlay.helpers.pluralize(1, 1)
        underlay.diskcache.Cache().nothing
        """,
    )
    options = ["--config-file", ROOT / "pyproject.toml", "--cache-dir", tmp_path / "cache"]
    printed = run_python("-m", "mypy", *options, program, check=False).stdout
    lines = [line.split(":")[1] for line in printed.splitlines() if ": error:" in line]
    assert lines == ["14", "15", "16", "17", "18"], printed
