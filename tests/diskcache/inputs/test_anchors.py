"""Copies of a project, moved projects, and other people's home folders."""

import importlib.util
import os
import shutil
import sys
from collections import deque
from pathlib import Path

import pytest

from tests.support import run_python, write
from underlay_diskcache import memoize

from .conftest import computes, get, put

READERS = {
    "relative": lambda: get("data/a"),
    "abspath": lambda: get(os.path.abspath("data/a")),
    "resolve": lambda: Path("data/a.txt").resolve().read_text(),
    "from above": lambda: get(Path.cwd().parent / Path.cwd().name / "data/a"),
    "listing": lambda: next(Path("data").resolve().iterdir()).read_text(),
}


@pytest.mark.parametrize("how", READERS)
def test_another_working_folder_hits_only_with_the_same_data(how, folder):
    read = memoize(READERS[how])
    for name, text, ran in [("one", "1", True), ("two", "2", True), ("same", "1", False)]:
        put(f"{folder}/{name}/data/a.txt", text)
        os.chdir(folder / name)
        assert computes(read) == ran and read() == text


@pytest.mark.parametrize("how", READERS)
def test_a_moved_project_hits(how, folder):
    read = memoize(READERS[how])
    put("old/data/a.txt")
    os.chdir("old")
    read()
    os.rename(folder / "old", folder / "new")
    assert not computes(read)
    put("data/a.txt", "edited")
    assert read() == "edited"


def test_a_path_beside_the_working_folder_follows_it(folder):
    read = memoize(lambda: get(os.path.abspath("../data/a")))
    for name in ("one", "two"):
        put(f"{folder}/{name}/data/a.txt", name), put(f"{folder}/{name}/src/x")
        os.chdir(folder / name / "src")
        assert read() == name


def test_an_absolute_path_from_elsewhere_is_still_checked_where_it_was(folder):
    put("one/a.txt", "1"), put("two/a.txt", "1"), put("name.txt", str(folder / "one/a"))
    read = memoize(lambda: get(get("../name")))
    os.chdir("one")
    read()
    os.chdir("../two")
    put("../one/a.txt", "edited")
    assert read() == "edited"


def test_a_file_that_was_read_by_two_names_is_checked_by_both(folder):
    put("one/a.txt", "1"), put("two/a.txt", "2")
    both = memoize(lambda name: get("a") + Path(name).read_text())
    for name, expected in [("one", "11"), ("two", "21")]:
        os.chdir(folder / name)
        assert both(str(folder / "one/a.txt")) == expected


def test_an_absolute_argument_hits_from_any_folder(folder):
    put("one/a.txt"), put("two/a.txt", "other")
    read = memoize(lambda name: Path(name).read_text())
    os.chdir("one")
    read(str(folder / "one/a.txt"))
    os.chdir("../two")
    assert not computes(read, str(folder / "one/a.txt"))


def test_a_colleagues_home_folder_hits_with_the_same_data(folder, monkeypatch):
    read = memoize(lambda: get(os.path.expanduser("~/data/a")))
    for name, text, ran in [("one", "1", True), ("same", "1", False), ("other", "2", True)]:
        put(f"{name}/data/a.txt", text)
        monkeypatch.setenv("HOME", str(folder / name))
        assert computes(read) == ran and read() == text


@pytest.mark.parametrize("kind", [list, lambda paths: [deque(map(str, paths))]])
def test_a_result_that_names_its_folder_is_not_served_in_another(kind, folder):
    paths = memoize(lambda: kind(Path("data").resolve().iterdir()))
    here = memoize(lambda: {"out": os.path.abspath("out")})
    for name in ("one", "two"):
        put(f"{folder}/{name}/data/a.txt")
        os.chdir(folder / name)
        assert here() == here.__wrapped__() and paths() == paths.__wrapped__()
    os.chdir(folder)
    assert here.explain().reasons == ["the working folder (which the result names) changed"]


def test_an_output_that_the_result_may_name_must_be_where_it_was(folder):
    export = memoize(lambda: put(name := os.path.abspath("out.txt")) or name)
    os.mkdir("old")
    os.chdir("old")
    export()
    os.rename(folder / "old", folder / "new")
    assert os.path.exists(export())


def test_a_path_built_from_the_scripts_own_follows_the_script(folder):
    script = """
        from pathlib import Path
        from underlay_diskcache import memoize

        @memoize(ignore="__file__")
        def read():
            print("ran")
            return (Path(__file__).parent.parent / "data" / "a.txt").read_text()

        print(read())
    """
    write(folder / "one/src/main.py", script), put("one/data/a.txt", "1")
    shutil.copytree("one", "copy"), put("copy/data/a.txt", "2")

    def run(name):
        env = {"UNDERLAY_CACHE_DIR": folder / "cache"}
        return run_python(f"{name}/src/main.py", env=env).stdout.split()

    assert run("one") == ["ran", "1"] and run("copy") == ["ran", "2"]
    os.rename("one", "moved")
    assert run("moved") == ["1"]


MOVABLE = """
    import os, re
    from dataclasses import dataclass
    from pathlib import Path

    HERE, TEXT = Path(__file__).parent, os.path.dirname(os.path.dirname(__file__)) + "/data"

    @dataclass
    class Config:
        table: str

    CONFIG = Config(f"{TEXT}/a.txt")

    def inside(): return (Path(__file__).resolve().parents[1] / "data/a.txt").read_text()
    def by_path(): return (HERE / "../data/a.txt").read_text()
    def by_text(): return Path(TEXT, "a.txt").read_text()
    def by_field(): return Path(CONFIG.table).read_text(), CONFIG.table[-1]
    def naming(): return by_text(), TEXT
    def labelling(): return by_text(), HERE.parent.name
    def splitting(): return by_text(), TEXT.split("/")[-2]
    def matching(): return by_text(), re.search("([a-z]+)/data$", TEXT)[1]
"""


@pytest.fixture
def project(folder, monkeypatch):
    """Import the copy of `MOVABLE` that lies in a folder, and memoize one of its functions."""
    write(folder / "one/src/movable.py", MOVABLE), put("one/data/a.txt", "1")

    def load(place, name):
        spec = importlib.util.spec_from_file_location("movable", folder / place / "src/movable.py")
        monkeypatch.setitem(sys.modules, "movable", module := importlib.util.module_from_spec(spec))
        spec.loader.exec_module(module)
        return memoize(getattr(module, name))

    return load


@pytest.mark.native
@pytest.mark.parametrize("name", ["inside", "by_path", "by_text", "by_field"])
def test_a_project_whose_key_says_where_it_lies_hits_after_a_move(name, project):
    first = project("one", name)()
    os.renames("one", "far/away")
    moved = project("far/away", name)
    assert not computes(moved) and moved() == moved.peek() == first
    shutil.copytree("far/away", "copy"), put("copy/data/a.txt", "2")
    copy = project("copy", name)
    assert copy.explain().reasons[0].endswith("copy/data/a.txt` changed") and copy() != first
    moved = project("far/away", name)
    assert moved.forget() and computes(moved)


@pytest.mark.parametrize("name", ["naming", "labelling", "splitting", "matching"])
def test_a_result_that_comes_from_the_folders_name_is_computed_again(name, project):
    project("one", name)()
    os.rename("one", "two")
    moved = project("two", name)
    assert moved() == moved.__wrapped__()


@pytest.mark.native
@pytest.mark.parametrize("name", ["inside", "by_text"])
def test_a_path_from_the_modules_own_hits_from_any_working_folder(name, project, folder):
    read = project("one", name)
    os.chdir("one/data")
    read()
    os.chdir(folder)
    assert not computes(read)


@pytest.mark.parametrize("warm", [False, True], ids=["inner miss", "inner hit"])
def test_a_path_from_the_working_folder_misses_where_there_is_no_such_file(warm, folder):
    inner = memoize(lambda: os.path.exists(os.path.abspath("data/a.txt")))
    outer = memoize(lambda: inner())
    put("one/data/a.txt"), os.mkdir("two"), os.chdir("one")
    warm and inner()
    assert outer()
    os.chdir("../two")
    assert not outer()
