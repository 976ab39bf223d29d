"""Whose input it is: inner calls, threads, tasks, workers, programs and helpers that remember."""

import asyncio
import cProfile
import functools
import multiprocessing
import os
import queue
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import pytest

from underlay_diskcache import Cache, memoize
from underlay_diskcache._inputs import log

from .conftest import computes, follows, get, put

inner = memoize(get)


@pytest.mark.parametrize("warm", [False, True], ids=["inner miss", "inner hit"])
def test_an_inner_call_passes_its_record_up(warm):
    put("a.txt", "a")
    if warm:
        inner("a")
    outer = memoize(lambda: inner("a").upper())
    follows(outer, edit=lambda: put("a.txt", "b"))
    assert outer.explain().inputs == ["file `a.txt`"]


def test_so_does_one_that_raises():
    @memoize
    def outer():
        try:
            return inner("a")
        except FileNotFoundError:
            return None

    follows(outer, edit=lambda: put("a.txt"))


@pytest.mark.parametrize("warm", [False, True], ids=["inner miss", "inner hit"])
def test_a_temporary_file_that_an_inner_call_reads_does_not_count(warm):
    if warm:
        put("own.txt"), inner("own"), os.remove("own.txt")
    outer = memoize(lambda: (put("own.txt"), inner("own"), os.remove("own.txt")))
    outer()
    assert not computes(outer)


@pytest.mark.parametrize("options", [{"inputs": False}, {"ignore": Path("a.*")}])
def test_what_an_inner_call_leaves_out_stays_out(options):
    put("a.txt")
    blind = memoize(get, **options)
    outer = memoize(lambda: blind("a"))
    outer()
    assert outer.explain().inputs == []


def test_the_tiers_of_an_inner_call_are_no_input(tmp_path_factory):
    put("a.txt")
    place = tmp_path_factory.mktemp("other")
    with Cache(place / "local", remote=place / "shared") as other:
        shared = other.memoize(get)
        outer = memoize(lambda: shared("a") + shared("a"))
        outer()
    assert outer.explain().inputs == ["file `a.txt`"]


def in_a_thread(stem):
    found = []
    thread = threading.Thread(target=lambda: found.append(get(stem)))
    thread.start()
    thread.join()
    return found


def in_a_pool(stem):
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(get, [stem]))


def in_tasks(stem):
    async def main():
        return await asyncio.gather(asyncio.to_thread(get, stem))

    return asyncio.run(main())


def in_a_fork(stem):
    reader, writer = os.pipe()
    if not (child := os.fork()):
        os.write(writer, get(stem).encode())
        os._exit(0)
    os.waitpid(child, 0)
    os.close(writer)
    with open(reader) as pipe:
        return pipe.read()


def in_forked_workers(stem):
    with multiprocessing.get_context("fork").Pool(2) as pool:
        return pool.map(get, [stem])


def in_memoized_workers(stem):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.map(call_inner, [stem])


def call_inner(stem):
    return inner(stem)


def in_spawned_workers(stem):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(Path(f"{stem}.txt").read_text).result()


def in_a_program(stem):
    return subprocess.check_output(["cat", f"{stem}.txt"])


def in_a_shell(stem):
    return subprocess.check_output(f"cat <{stem}.txt | tr a-z A-Z; echo >>log.txt", shell=True)


def by_a_shells_glob(stem):
    return subprocess.check_output("cat *.txt", shell=True)


def as_an_option(stem):
    return subprocess.check_output(["xargs", f"--arg-file={stem}.txt"], cwd=".")


def in_a_list(stem):
    script = 'cat $(echo "${1#@}" | tr , " ")'
    return subprocess.check_output(["sh", "-c", script, "sh", f"@{stem}.txt,{os.devnull}"])


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    "work",
    [
        in_a_thread, in_a_pool, in_tasks, in_a_fork, in_forked_workers, in_memoized_workers,
        in_spawned_workers, in_a_program, in_a_shell, by_a_shells_glob, as_an_option, in_a_list,
    ],
)  # fmt: skip
def test_a_file_counts_wherever_the_call_has_it_read(work):
    put("a.txt", "one")
    function = memoize(work)
    follows(function, "a", edit=lambda: put("a.txt", "two"))
    assert [each for each in function.explain("a").inputs if "file" in each] == ["file `a.txt`"]


@pytest.mark.parametrize("name", ["d", "."])
def test_a_folder_that_a_program_is_given_counts_with_its_files(name):
    put("d/sub/a.txt", "one")
    search = memoize(lambda: subprocess.check_output(["grep", "-r", "o", name]))
    follows(search, edit=lambda: put("d/sub/a.txt", "two"))


def test_a_module_that_python_is_told_to_run_counts():
    put("jobs/count.py", "print(1)")
    run = memoize(lambda: subprocess.check_output([sys.executable, "-BS", "-m", "jobs.count"]))
    follows(run, edit=lambda: put("jobs/count.py", "print(2)"))


def test_a_variable_in_a_shells_line_counts_with_the_file_that_it_names(monkeypatch):
    put("one/a.txt", "1"), put("two/a.txt", "2"), monkeypatch.setenv("DATA", "one")
    show = memoize(lambda: subprocess.check_output("cat $DATA/a.txt", shell=True))
    follows(show, edit=lambda: put("one/a.txt", "edited"))
    follows(show, edit=lambda: monkeypatch.setenv("DATA", "two"))


def test_a_programs_output_counts_as_written():
    put("in.txt", "1")
    copy = memoize(lambda stem: subprocess.check_call(["cp", f"{stem}.txt", "out" + ".csv"]))
    assert computes(copy, "in") and not computes(copy, "in")
    put("in.txt", "2")
    assert computes(copy, "in") and not computes(copy, "in")
    os.remove("out.csv")
    assert computes(copy, "in")


def test_a_program_that_edits_its_input_leaves_the_result_unstored():
    put("a.txt")
    double = memoize(lambda stem: subprocess.check_call(["sed", "-i", "s/x/xx/", f"{stem}.txt"]))
    with pytest.warns(RuntimeWarning, match="changed `a.txt`"):
        double("a")


def test_a_pool_that_was_there_before_the_call_is_followed():
    put("a.txt", "1")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        read = memoize(lambda: pool.submit(get, "a").result(), ignore="pool")
        follows(read, edit=lambda: put("a.txt", "2"))


def test_so_is_a_thread_that_serves_a_queue():
    put("a.txt", "1")
    asked, answers = queue.Queue(), queue.Queue()
    server = threading.Thread(target=lambda: [answers.put(get(s)) for s in iter(asked.get, None)])
    server.start()
    try:
        read = memoize(lambda: asked.put("a") or answers.get(), ignore=("asked", "answers"))
        follows(read, edit=lambda: put("a.txt", "2"))
    finally:
        asked.put(None)
        server.join()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_so_are_workers_that_an_earlier_call_started():
    put("a.txt", "1")
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        read = memoize(lambda n: pool.submit(get, "a").result(), ignore="pool")
        read(0)
        follows(read, 1, edit=lambda: put("a.txt", "2"))


def test_calls_in_parallel_threads_keep_their_files_apart():
    put("a.txt"), put("b.txt"), put("main.txt")
    together = threading.Barrier(3, timeout=60)

    @memoize(ignore="together")
    def read(stem):
        together.wait(), get(stem), in_a_pool(stem), together.wait()

    threads = [threading.Thread(target=read, args=(stem,)) for stem in "ab"]
    [each.start() for each in threads]
    together.wait(), get("main"), together.wait()
    [each.join() for each in threads]
    assert [read.explain(stem).inputs for stem in "ab"] == [["file `a.txt`"], ["file `b.txt`"]]


def test_calls_in_parallel_tasks_keep_their_files_apart():
    put("a.txt"), put("b.txt"), put("main.txt")

    async def step(stem, together):
        await together.wait()
        get(stem)
        await together.wait()

    @memoize(ignore="together")
    async def read(stem, together):
        await asyncio.create_task(step(stem, together))

    async def main():
        together = asyncio.Barrier(3)
        await asyncio.gather(read("a", together), read("b", together), step("main", together))

    asyncio.run(main())
    assert [read.explain(stem, None).inputs for stem in "ab"] == [
        ["file `a.txt`"],
        ["file `b.txt`"],
    ]


@pytest.mark.parametrize("workers", [1, 3])
def test_under_each_a_changed_file_recomputes_its_own_batch_alone(workers, capsys):
    for stem in "abcdefw":
        put(f"{stem}.txt", stem)
    weights = functools.cache(lambda: get("w"))

    @memoize(each="stems", batch_size=2, workers=workers)
    def read(stems):
        sys.stdout.write("".join(stems) + " ")
        return [get(stem) + weights() for stem in stems]

    read(list("abcdef"))
    capsys.readouterr()
    put("a.txt", "A")
    assert read(list("abcdef")) == ["Aw", "bw", "cw", "dw", "ew", "fw"]
    assert capsys.readouterr().out.split() == ["ab"]
    put("w.txt", "W"), weights.cache_clear()
    assert read(list("abcdef")) == ["AW", "bW", "cW", "dW", "eW", "fW"]


def test_the_cost_of_a_call_does_not_grow_with_the_calls_beside_it():
    client, helper = object(), functools.cache(lambda: 1)

    @memoize(ignore=("together", "client"))
    async def ask(n, together):
        await together.wait()
        return helper() + (client is None)

    def steps_for_each(count):
        async def main():
            together = asyncio.Barrier(count)
            await asyncio.gather(*(ask((count, n), together) for n in range(count)))

        profile = cProfile.Profile()
        profile.runcall(asyncio.run, main())
        ours = (e for e in profile.getstats() if "_inputs" in getattr(e.code, "co_filename", ""))
        return sum(each.callcount for each in ours) / count

    steps_for_each(1)
    assert steps_for_each(200) < 1.5 * steps_for_each(10)


def test_a_generator_counts_its_own_files_and_not_its_consumers():
    put("a.txt", "1"), put("consumer.txt")

    @memoize
    def lines():
        yield "first"
        yield get("a")

    assert [(line, get("consumer"))[0] for line in lines()] == ["first", "1"]
    assert lines.explain().inputs == ["file `a.txt`"]
    put("a.txt", "2")
    assert list(lines()) == ["first", "2"]


def test_a_generator_that_is_left_unfinished_stops_recording_and_passes_up_what_counts():
    put("a.txt"), put("b.txt")

    @memoize(ignore=Path("b.*"))
    def lines():
        yield get("a") + get("b")
        yield "never"

    first = memoize(lambda: next(lines()))
    first()
    assert first.explain().inputs == ["file `a.txt`"] and not log.watching()


def test_later_calls_depend_on_what_a_cached_helper_read_for_the_first():
    put("w.txt", "1"), put("a.txt"), put("b.txt")
    model = functools.cache(lambda: in_a_pool("w")[0])
    score = memoize(lambda stem: get(stem) + model())
    score("a"), score("b")
    assert score.explain("b").inputs == ["file `b.txt`", "file `w.txt`"]
    put("w.txt", "2")
    with pytest.warns(RuntimeWarning, match="before file `w.txt` changed.*cache_clear"):
        assert score("b") == "x1"
    model.cache_clear()
    assert score("b") == "x2" and not computes(score, "b")


def test_a_helper_that_another_helper_remembers_counts_too():
    put("w.txt")
    low = functools.cache(lambda: get("w"))
    high = functools.cache(lambda: low())
    first, second = memoize(lambda: low()), memoize(lambda n: high())
    first(), second(1), second(2)
    assert second.explain(2).inputs == ["file `w.txt`"]


@pytest.mark.parametrize("name", ["runs/w.txt", "runs"])
def test_a_helper_that_ran_outside_any_call_counts_by_the_files_that_it_names(name):
    put("runs/w.txt", "1")
    model = functools.cache(lambda name: get("runs/w"))
    model(name)
    score = memoize(lambda: model(name))
    follows(score, edit=lambda: (put("runs/w.txt", "2"), model.cache_clear()))


LOADERS = {
    "through a helper": "load = functools.cache(lambda: read())",
    "from parts": "load = functools.cache(lambda: read_in(os.path.join('runs', 'a'), 'w'))",
    "from a variable": "load = functools.cache(lambda: Path(os.environ['WEIGHTS']).read_text())",
    "into a global": "def load():\n    global model\n    model = model or read()\n    return model",
}


@pytest.mark.parametrize("how", LOADERS)
def test_what_was_loaded_outside_any_call_counts_however_its_name_is_made(how, load, monkeypatch):
    source = (
        "import functools, os\nfrom pathlib import Path\nmodel = None\n"
        "def read(): return Path('runs/a/w.txt').read_text()\n"
        "def read_in(folder, stem): return Path(f'{folder}/{stem}.txt').read_text()\n"
        f"{LOADERS[how]}\ndef score(): return load()"
    )
    monkeypatch.setenv("WEIGHTS", "runs/a/w.txt")
    for weight, ran in [("1", True), ("1", False), ("2", True)]:
        put("runs/a/w.txt", weight), put(f"notes{ran}.txt")
        module = load("early", source)
        module.load()
        score = memoize(module.score, ignore="model" if "global" in how else ())
        assert computes(score) == ran and score() == weight


def test_later_calls_depend_on_what_an_ignored_variable_was_loaded_from(load):
    put("w.txt", "1")
    source = """
        from underlay_diskcache import memoize

        _model = None

        @memoize(ignore="_model")
        def score(x):
            global _model
            if _model is None:
                _model = int(open("w" + ".txt"[:9]).read())
            return _model * x

        class Scorer:
            @memoize(ignore="self.model")
            def score(self, x):
                if not hasattr(self, "model"):
                    self.model = int(open("w" + ".txt"[:9]).read())
                return self.model * x
    """
    for weight, order in [(1, (3, 5)), (2, (5, 3))]:
        put("w.txt", str(weight))
        module = load("lazy", source)
        for score in (module.score, module.Scorer().score):
            assert all(score(x) == weight * x for x in order)


def test_a_result_from_a_cached_propertys_old_value_is_not_served_to_a_new_object():
    class Scorer:
        @functools.cached_property
        def weight(self):
            return get("w")

    score = memoize(lambda scorer: scorer.weight)
    put("w.txt", "1")
    old = Scorer()
    score(old)
    put("w.txt", "2")
    with pytest.warns(RuntimeWarning, match="`Scorer.weight` was loaded before file `w.txt`"):
        assert score(old) == "1"
    assert score(Scorer()) == "2"
