"""Memoized functions in other processes: spawned, unpickled, on Dask workers and in notebooks."""

import copy
import pickle
import textwrap

import pytest

from tests.support import run_python, write
from underlay_diskcache import Cache, memoize

SCRIPT = """
import abc, collections, dataclasses, enum, functools, json, re, typing
from underlay_diskcache import memoize

STOP = {"a", "the", "of"}
WORD = re.compile(r"\\w+")

class Mode(enum.Enum):
    FAST = 1
    SAFE = 2

class Pair(typing.NamedTuple):
    left: int
    right: str = "x"

Old = collections.namedtuple("Old", "a b")

class Base(abc.ABC):
    __slots__ = ("size",)
    @abc.abstractmethod
    def run(self): ...

class Runner(Base):
    def run(self):
        return __name__ is not None
    @property
    def slow(self):
        return 1
    @memoize
    def method(self, x):
        return x

@dataclasses.dataclass(frozen=True)
class Options:
    mode: Mode = Mode.FAST
    tags: tuple[str, ...] = dataclasses.field(default_factory=tuple)

def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)
    return wrapper

@logged
def clean(text):
    return [word for word in WORD.findall(text) if word not in STOP]

@memoize(version=2)
def count(text, options, depth=1):
    if depth:
        return count(text, options, depth - 1)
    return json.dumps([len(clean(text)), options.mode.value, Runner().run(), Pair(1), Old(1, 2)])

def keys():
    return count.key("the cat", Options()), Runner().method.key(1)
"""


@memoize
def double(x):
    return 2 * x


def triple(x):
    return 3 * x


class Shape:
    @memoize
    def area(self, side):
        return side * side


def test_an_importable_function_pickles_by_name():
    for function in (double, Shape.area):
        assert pickle.loads(pickle.dumps(function)) is copy.deepcopy(function) is function
    assert pickle.loads(pickle.dumps(Shape().area)).key(2) == Shape().area.key(2)


def test_a_function_memoized_under_another_name_pickles_with_its_options(tmp_path):
    cached = memoize(triple, cache=Cache(tmp_path), version=3)
    cached(1)
    assert pickle.loads(pickle.dumps(cached)).explain(1).hit


def test_a_script_has_the_same_keys_in_a_spawned_process(tmp_path):
    ending = """
        if __name__ == "__main__":
            import multiprocessing
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                assert pool.apply(keys) == keys()
                result = pool.apply(count, ("the cat", Options()))
            assert count.explain("the cat", Options()).hit
            print(result)
    """
    script = write(tmp_path / "script.py", SCRIPT + textwrap.dedent(ending))
    output = run_python(script, env={"UNDERLAY_CACHE_DIR": tmp_path / "cache"}).stdout
    assert output == '[1, 1, true, [1, "x"], [1, 2]]\n'


def test_a_script_has_the_same_keys_where_cloudpickle_takes_it(tmp_path):
    pytest.importorskip("cloudpickle")
    sending = "import cloudpickle; cloudpickle.dump((keys, keys()), open('sent', 'wb'))"
    run_python(write(tmp_path / "script.py", SCRIPT + sending), cwd=tmp_path)
    (tmp_path / "script.py").unlink()
    receiving = "import pickle; keys, home = pickle.load(open('sent', 'rb')); print(keys() == home)"
    assert run_python("-c", receiving, cwd=tmp_path).stdout == "True\n"


@pytest.fixture
def notebook(tmp_path, monkeypatch):
    """Start a real IPython kernel, and return a function that runs a cell in it."""
    manager = pytest.importorskip("jupyter_client.manager")
    pytest.importorskip("ipykernel")
    for variable in ("UNDERLAY_CACHE_DIR", "IPYTHONDIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(variable, str(tmp_path / variable))
    started = []

    def start():
        kernel, client = manager.start_new_kernel(startup_timeout=300, cwd=tmp_path)
        started.append((kernel, client))

        def run(cell):
            shown = []
            reply = client.execute_interactive(
                textwrap.dedent(cell),
                timeout=300,
                output_hook=lambda message: shown.append(message["content"]),
            )
            assert reply["content"]["status"] == "ok", reply["content"]
            return "".join(each["text"] for each in shown if each.get("name") == "stdout")

        return run

    yield start
    for kernel, client in started:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)


def test_notebook_cells_recompute_when_edited_and_hit_after_a_restart(notebook):
    helper = "def helper(x): return x + 1"
    cell = """
        from underlay_diskcache import memoize
        @memoize
        def work(x):
            print("ran")
            return helper(x)
    """
    run = notebook()
    run(helper), run(cell)
    assert run("print(work(1), work(1))") == "ran\n2 2\n"
    run(cell)
    assert run("print(work(1))") == "2\n"
    run("def helper(x): return x + 2")
    assert run("print(work.explain(1), work(1))") == "ran\nmiss: helper `helper` changed 3\n"
    run("@memoize\ndef by_name(): return globals()['helper'](1)\nby_name()")
    assert run("print(by_name.explain())") == "hit\n"
    run = notebook()
    run("1 + 1"), run(cell), run(helper)
    assert run("print(work(1))") == "2\n"


def test_a_notebook_has_the_same_keys_on_a_dask_worker(notebook):
    pytest.importorskip("distributed")
    run = notebook()
    run(SCRIPT)
    cell = """
        from distributed import Client, LocalCluster
        cluster = LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None)
        here = keys()  # First: on Python 3.14, cloudpickle drops annotations that are unread.
        with cluster, Client(cluster) as client:
            print(client.submit(keys).result() == here)
            client.submit(count, "a dog", Options(Mode.SAFE)).result()
        print(count.explain("a dog", Options(Mode.SAFE)))
    """
    assert run(cell) == "True\nhit\n"


@pytest.mark.parametrize("mode", ["2", "--full 2"])
def test_autoreload_updates_a_function_that_was_imported_by_name(tmp_path, mode):
    pytest.importorskip("IPython")
    source = f"""
        import os, pathlib
        from IPython.core.interactiveshell import InteractiveShell

        def edit(number, options=""):
            pathlib.Path("mine.py").write_text(
                "from underlay_diskcache import memoize\\n"
                f"@memoize({{options}})\\ndef f(x): return {{number}}\\n"
                f"class C:\\n    @memoize\\n    def m(self): return {{number}}\\n"
            )
            os.utime("mine.py", (2e9 + number, 2e9 + number))

        run, show = InteractiveShell.instance().run_cell, "print(f(1), c.m(), outer())"
        edit(1), run("%load_ext autoreload"), run("%autoreload {mode}")
        run("from mine import f, C, memoize\\nc = C()\\n@memoize\\ndef outer(): return f(0)")
        run(show), edit(2), run(show), edit(3, "ignore='x'"), run(show)
        run("print(f.key(1) == f.key(2))")
    """
    folders = {"UNDERLAY_CACHE_DIR": tmp_path / "cache", "IPYTHONDIR": tmp_path / "ipython"}
    done = run_python("-c", textwrap.dedent(source), cwd=tmp_path, env=folders)
    assert done.stdout == "1 1 1\n2 2 2\n3 3 3\nTrue\n", done.stderr
