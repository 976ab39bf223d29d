import json

import pytest

from tests.support import write


@pytest.fixture(autouse=True)
def _library(tmp_path):
    write(tmp_path / "library.py", "print('library is loading')\ndef attend(x, cache=None): ...")
    write(
        tmp_path / "speedups.py",
        """
        from underlay import PatchSet

        def new(x, cache=None): ...
        def old(x, past_key_values=None, **kwargs): ...

        fresh, stale = PatchSet("fresh"), PatchSet("stale")
        fresh.add("library", "attend", [old, new])
        stale.add("library", "attend", old)
        """,
    )


def test_a_set_that_fits_names_its_variant(underlay):
    report = json.loads(underlay("patch", "check", "speedups:fresh", "--json").stdout)
    assert report["ok"] and report["targets"][0]["chosen"] == "new"


def test_a_refusal_shows_the_call_that_would_break(underlay):
    assert "breaking call: attend(" in underlay("patch", "check", "speedups:stale", status=1).stdout


def test_mistakes_show_the_right_form(mistake):
    assert "MODULE:PATCHSET" in mistake("patch", "check", "speedups")
    assert "it has fresh, stale" in mistake("patch", "check", "speedups:new")
