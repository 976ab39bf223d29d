"""Files that a call reads, looks for, lists and writes."""

import glob
import logging.handlers
import os
import shutil
import sqlite3
import tempfile
import time
from pathlib import Path

import pytest

from underlay_diskcache import memoize
from underlay_diskcache._inputs import files, index

from .conftest import computes, follows, get, put

read = memoize(get)


def test_an_edit_misses_and_an_earlier_version_hits_again():
    put("a.txt", "one")
    follows(read, "a", edit=lambda: put("a.txt", "two"))
    put("a.txt", "one")
    assert not computes(read, "a") and read("a") == "one"


def test_a_rewrite_with_the_same_content_hits_and_an_unread_file_does_not_count():
    put("a.txt")
    read("a")
    os.remove("a.txt")
    put("a.txt"), put("other.txt")
    assert not computes(read, "a")


@pytest.mark.parametrize("pause", [0, 0.05], ids=["at once", "once its hash is remembered"])
def test_a_rewrite_with_the_same_size_and_time_misses(pause):
    put("a.txt", "one")
    before = os.stat("a.txt")
    time.sleep(pause)

    def edit():
        put("a.txt", "two")
        os.utime("a.txt", ns=(before.st_atime_ns, before.st_mtime_ns))

    follows(read, "a", edit=edit)


@pytest.fixture
def hashed(monkeypatch):
    """The names of the files that have been hashed."""
    names, real = [], files._read
    monkeypatch.setattr(files, "_read", lambda p, n: names.append(Path(p).name) or real(p, n))
    return names


def test_a_file_is_hashed_once_for_all_calls_and_processes(hashed):
    put("large.txt", "x" * 200_000), put("small.txt")
    time.sleep(0.05)
    both = memoize(lambda n: len(get("large") + get("small")) + n)
    both(1), both(1), both(2)
    assert sorted(hashed) == ["large.txt", "small.txt"]
    files._hashes.clear(), index._parsed.clear(), index.recent.clear()  # As in a new process.
    assert not computes(both, 1) and computes(read, "large")
    assert len(hashed) == 2


def test_a_huge_file_is_known_by_its_stat_alone(hashed):
    with open("huge.bin", "wb") as file:
        file.truncate(files.LARGEST_HASHED + 1)

    @memoize
    def first(stem):
        with open(stem + ".bin", "rb") as file:
            return file.read(1)

    def edit():
        time.sleep(0.02)
        with open("huge.bin", "r+b") as file:
            file.write(b"!")

    follows(first, "huge", edit=edit)
    assert not hashed


@pytest.mark.parametrize(
    "look",
    [os.path.exists, os.path.isfile, os.path.lexists, lambda p: Path(p).exists(),
     lambda p: os.access(p, os.R_OK)],
)  # fmt: skip
def test_a_path_that_was_missing_counts(look):
    exists = memoize(lambda stem: look(stem + ".txt"))
    follows(exists, "a", edit=lambda: put("a.txt"))


def test_a_failed_open_counts():
    @memoize
    def setting():
        try:
            return get("override")
        except FileNotFoundError:
            return "default"

    setting()
    assert setting.explain().inputs == ["missing file `override.txt`"]
    follows(setting, edit=lambda: put("override.txt"))


def test_a_file_that_was_only_given_to_stat_counts_by_its_content():
    put("a.txt", "one")
    size = memoize(lambda stem: os.path.getsize(stem + ".txt"))
    follows(size, "a", edit=lambda: put("a.txt", "three"))
    os.utime("a.txt", (1, 1))
    assert not computes(size, "a")


def test_a_time_counts_for_code_that_reads_it():
    put("a.txt")
    age = memoize(lambda stem: os.path.getmtime(stem + ".txt"))
    follows(age, "a", edit=lambda: os.utime("a.txt", (1, 1)))


def test_a_folder_that_was_only_looked_for_counts_by_being_there():
    os.mkdir("d")
    is_there = memoize(lambda: os.path.isdir("d"))
    is_there()
    put("d/new.txt")
    assert not computes(is_there)
    follows(is_there, edit=lambda: shutil.rmtree("d"))


LISTINGS = {
    "listdir": lambda: sorted(os.listdir("d/sub")),
    "scandir": lambda: sorted(each.name for each in os.scandir("d/sub")),
    "walk": lambda: sorted(name for _, _, names in os.walk("d") for name in names),
    "iterdir": lambda: sorted(map(str, Path("d/sub").iterdir())),
}
GLOBS = {
    "glob": lambda: sorted(glob.glob("d/sub/*.txt")),
    "two levels": lambda: sorted(glob.glob("d/*/*.txt")),
    "recursive": lambda: sorted(glob.glob("d/**/*.txt", recursive=True)),
    "Path.glob": lambda: sorted(map(str, Path("d").glob("s*/*.txt"))),
    "Path.rglob": lambda: sorted(map(str, Path("d").rglob("*.txt"))),
}


@pytest.mark.parametrize("name", LISTINGS | GLOBS)
def test_a_listing_counts_by_its_names(name):
    put("d/sub/a.txt")
    names = memoize((LISTINGS | GLOBS)[name])
    follows(names, edit=lambda: put("d/sub/b.txt"))
    follows(names, edit=lambda: os.rename("d/sub/a.txt", "d/sub/c.txt"))
    if name not in ("listdir", "scandir", "iterdir", "glob"):
        follows(names, edit=lambda: put("d/second/e.txt"))


@pytest.mark.parametrize("name", GLOBS)
def test_a_file_that_a_glob_does_not_match_does_not_count(name):
    put("d/sub/a.txt")
    names = memoize(GLOBS[name])
    names()
    put("d/sub/notes.md")
    assert not computes(names)


def test_a_listing_after_a_glob_counts_whole():
    put("d/a.txt")
    both = memoize(lambda: (glob.glob("d/*.txt"), sorted(os.listdir("d"))))
    follows(both, edit=lambda: put("d/notes.md"))


@pytest.mark.parametrize("resolve", [str, os.path.realpath, lambda p: Path(p).resolve()])
@pytest.mark.parametrize("link", ["latest.txt", "latest/a.txt"])
def test_a_link_can_be_repointed(resolve, link):
    put("one/a.txt", "1"), put("two/a.txt", "2")

    def point(to):
        Path(link.split("/")[0]).unlink(missing_ok=True)
        os.symlink(to if "/" in link else f"{to}/a.txt", link.split("/")[0])

    point("one")
    through = memoize(lambda name: Path(resolve(name[::-1])).read_text())
    follows(through, link[::-1], edit=lambda: point("two"))


def test_a_link_into_a_librarys_cache_can_be_repointed():
    put("hub/models--a/one/a.txt", "1"), put("hub/models--a/two/a.txt", "2")
    os.symlink("hub/models--a/one", "model")
    follows(
        read, "model/a", edit=lambda: (os.remove("model"), os.symlink("hub/models--a/two", "model"))
    )


@pytest.mark.parametrize(
    ("link", "source", "name"),
    [(os.link, "d/a.txt", "a.txt"), (os.symlink, "d/a.txt", "a.txt"), (os.symlink, "d", "d")],
)
def test_a_file_that_is_read_through_a_temporary_link_counts(link, source, name):
    put("d/a.txt", "1")

    @memoize
    def staged():
        with tempfile.TemporaryDirectory() as scratch:
            link(os.path.abspath(source), f"{scratch}/{name}")
            return get(f"{scratch}/{'d/' * (name == 'd')}a")

    follows(staged, edit=lambda: put("d/a.txt", "2"))


def test_a_call_may_change_folder(folder):
    put("sub/a.txt", "1"), put("a.txt", "top")

    @memoize
    def inside():
        top = get("a")
        os.chdir("sub")
        try:
            return top, get("a")
        finally:
            os.chdir("..")

    follows(inside, edit=lambda: put("sub/a.txt", "2"))
    follows(inside, edit=lambda: put("a.txt", "edited"))


@pytest.mark.parametrize(
    "name", ["ünï cödé", "with`tick\nand line", os.fsdecode(b"not utf-8 \xff")]
)
def test_any_name_will_do(name):
    put(f"{name}.txt", "1")
    follows(read, name, edit=lambda: put(f"{name}.txt", "2"))


def write_plainly(name):
    put(name + ".txt", "done")


def write_atomically(name):
    put(name + ".part", "done")
    os.replace(name + ".part", name + ".txt")


def write_a_folder(name):
    put("draft/result.txt", "done")
    shutil.rmtree("out", ignore_errors=True)
    os.rename("draft", "out")


def write_unless_there(name):
    if not os.path.exists(name + ".txt") or os.path.getsize(name + ".txt") != 4:
        put(name + ".txt", "done")


@pytest.mark.parametrize(
    "write", [write_plainly, write_atomically, write_a_folder, write_unless_there]
)
def test_an_output_that_is_gone_or_different_is_a_miss(write):
    export = memoize(write)
    assert computes(export, "out/result") and not computes(export, "out/result")
    assert "written file `out/result.txt`" in export.explain("out/result").inputs
    os.remove("out/result.txt")
    assert export.explain("out/result").reasons == ["written file `out/result.txt` is gone"]
    assert computes(export, "out/result")
    put("out/result.txt", "something else")
    assert computes(export, "out/result") and get("out/result") == "done"


def test_logs_and_temporary_files_do_not_count():
    handler = logging.handlers.RotatingFileHandler("rotating.log", maxBytes=10**6)

    @memoize(ignore="handler")
    def work():
        for mode in ("a", "a+"):
            with open("run.log", mode) as log:
                log.write("started\n")
        handler.emit(logging.makeLogRecord({"msg": "started"}))
        with tempfile.TemporaryDirectory() as scratch, tempfile.NamedTemporaryFile() as other:
            put(f"{scratch}/a.txt"), os.listdir(scratch), Path(other.name).read_bytes()
            get(f"{scratch}/a")
        put("own.txt"), get("own"), os.remove("own.txt")

    work()
    handler.close()
    put("run.log", "more"), put("rotating.log", "more")
    assert not computes(work) and work.explain().inputs == []


def increment():
    put("a.txt", get("a") + "1")


def consume():
    get("a")
    os.remove("a.txt")


def append_to_what_was_read():
    text = get("a")
    with open("a.txt", "a") as file:
        file.write(text)


def update_in_place():
    with open("a.txt", "r+") as file:
        file.write(file.read())


@pytest.mark.parametrize("change", [increment, consume, append_to_what_was_read, update_in_place])
def test_a_file_that_was_read_and_then_changed_leaves_the_result_unstored(change):
    put("a.txt")
    function = memoize(change)
    with pytest.warns(RuntimeWarning, match=r"`a.txt` changed after.*ignore=Path\('a.txt'\)"):
        function()
    assert not function.explain().hit
    put("a.txt")
    assert not function.explain().hit
    advised = memoize(change, ignore=Path("a.txt"))
    advised()
    assert not computes(advised)


def test_a_call_that_counts_its_own_outputs_is_not_served_its_old_count():
    os.mkdir("runs")

    @memoize
    def next_run():
        number = len(os.listdir("runs"))
        put(f"runs/{number}.txt")
        return number

    assert [next_run(), next_run(), next_run()] == [0, 1, 2]


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_a_database_follows_a_connection_that_is_still_open(journal):
    writer = sqlite3.connect("data.db", isolation_level=None)
    writer.executescript(f"PRAGMA journal_mode={journal}; CREATE TABLE t (a)")

    @memoize
    def rows(stem):
        reader = sqlite3.connect(stem + ".db")
        try:
            return reader.execute("SELECT * FROM t").fetchall()
        finally:
            reader.close()

    follows(rows, "data", edit=lambda: writer.execute("INSERT INTO t VALUES (1)"))
    writer.close()
    rows("data")
    assert not computes(rows, "data")


def test_a_pipe_cannot_be_checked():
    os.mkfifo("pipe")
    drain = memoize(lambda: os.close(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)))
    with pytest.warns(RuntimeWarning, match="`pipe`, a pipe"):
        drain()


def test_a_folders_time_counts_for_code_that_picks_the_newest():
    put("runs/a/x"), put("runs/b/x"), os.utime("runs/a", (1, 1)), os.utime("runs/b", (2, 2))
    newest = memoize(lambda: max(Path("runs").iterdir(), key=lambda run: run.stat().st_mtime))
    follows(newest, edit=lambda: os.utime("runs/a", (3, 3)))
    put("notes.txt")
    assert not computes(newest)


def test_a_time_counts_under_another_name(load):
    put("a.txt")
    source = "from os.path import getmtime as age\ndef f(stem): return age(stem + '.txt')"
    follows(memoize(load("aged", source).f), "a", edit=lambda: os.utime("a.txt", (1, 1)))


@pytest.mark.parametrize("variable", ["HF_HOME", "TRANSFORMERS_CACHE", "TORCH_HOME"])
def test_data_beside_a_librarys_cache_counts(variable, folder, monkeypatch):
    monkeypatch.setenv(variable, str(folder / "scratch"))
    put("scratch/mine/a.txt", "1"), put("scratch/.state.txt")
    both = memoize(
        lambda: os.path.isdir("scratch") and get("scratch/mine/a") + get("scratch/.state")
    )
    follows(both, edit=lambda: put("scratch/mine/a.txt", "2"))
    assert both.explain().inputs == ["file `scratch/mine/a.txt`"]


def test_a_profile_counts_when_it_is_read_and_not_when_it_grows():
    put("old.uprof"), put("own.uprof")

    @memoize
    def work():
        with open("own.uprof", "r+") as own:
            own.write("longer")
        put("child.uprof")
        return Path("old.uprof").read_text()

    work()
    assert work.explain().inputs == ["file `old.uprof`"]


def test_only_a_folder_of_a_librarys_own_name_is_its_cache(folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder / "home"))
    put("home/.cache/pytest/a.txt"), put("home/.cache/pytest-data/a.txt")
    both = memoize(lambda: [get(f"home/.cache/{name}/a") for name in ("pytest", "pytest-data")])
    both()
    assert both.explain().inputs == ["file `home/.cache/pytest-data/a.txt`"]
