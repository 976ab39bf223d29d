"""Calling memoized functions."""

import asyncio
import functools
import gc
import importlib
import inspect
import random
import socket
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import underlay_diskcache
from underlay_diskcache import Cache, CacheMissError, caching_disabled, memoize

pytestmark = pytest.mark.filterwarnings("error")


@memoize
def add(a, b=1, *rest, scale=1, **more) -> int:
    """Add up."""
    print("ran")
    return (a + b + sum(rest) + sum(more.values())) * scale


def test_every_spelling_of_a_call_shares_an_entry(runs):
    assert [add(1), add(1, 1), add(a=1), add(b=1, a=1, scale=1)] == [2] * 4
    assert runs() == 1
    assert [add(1, 1, 1), add(1, c=1), add(1, scale=2), add(1.0)] == [3, 3, 4, 2]
    assert runs() == 4


def test_the_name_signature_and_docstring_are_kept():
    assert (add.__name__, add.__doc__, add.__module__) == ("add", "Add up.", __name__)
    assert str(inspect.signature(add)) == "(a, b=1, *rest, scale=1, **more) -> int"
    assert underlay_diskcache.diskcache is memoize


def test_a_wrong_call_fails_as_the_plain_one_does():
    with pytest.raises(TypeError, match=r"add\(\) missing 1 required positional argument: 'a'"):
        add()


def test_forget_clear_and_cache_info(runs):
    other = memoize(lambda: 1)
    add(1), add(1), add(2), other()
    info = add.cache_info()
    assert (info.hits, info.misses, info.entries) == (1, 2, 2)
    assert (add.forget(1), add.forget(1), add.explain(2).hit) == (True, False, True)
    assert (add.clear(), add.explain(2).hit, other.explain().hit) == (1, False, True)


def test_quick_hits_and_the_full_key_agree():
    table = {"a": 1}

    @memoize
    def look(x, *rest, **named):
        return table["a"]

    for x in (1, "a", b"a", [1], (1,), {"a": 1}, {1}):
        key = look.key(x, 2, y=3)
        assert look._keyer.shortcut((x, 2), {"y": 3}).hex() == key


def test_a_hit_is_a_copy_that_the_caller_may_change():
    make = memoize(lambda: [1])
    make().append(2), make().append(3)
    assert make() == [1]


def test_exceptions_are_not_cached(runs):
    @memoize
    def fail():
        print("ran")
        raise StopIteration("mine")

    for _ in range(2):
        with pytest.raises(StopIteration, match="mine"):
            fail()
    assert runs() == 2


def test_a_new_version_recomputes_the_function_and_its_callers(runs):
    for version in (1, 1, 2):
        inner = memoize(add.__wrapped__, version=version)
        memoize(lambda inner=inner: print("ran") or inner(1))()
    assert runs() == 4


def test_an_entry_lasts_for_its_ttl(monkeypatch, runs):
    brief = memoize(add.__wrapped__, ttl="1h")
    brief(1), brief(1)
    assert runs() == 1
    later = time.time() + 3700
    monkeypatch.setattr(time, "time", lambda: later)
    assert brief.explain(1).reasons == ["its entry expired, or was evicted or deleted"]
    brief(1)
    assert runs() == 1


def test_a_named_cache_is_used_in_place_of_the_default(tmp_path, cache):
    named = Cache(tmp_path)
    named.memoize(add.__wrapped__)(1)
    assert (len(named), len(cache)) == (1, 0)


def test_with_caching_off_nothing_is_keyed_read_or_written(monkeypatch, cache, runs):
    add(1)
    with caching_disabled():
        add(1), add(2), memoize(lambda x: x)(n for n in ())
        assert add.explain(1).reasons == ["caching is turned off"]
    monkeypatch.setenv("UNDERLAY_CACHE", "0")
    add(1)
    assert (runs(), len(cache)) == (4, 1)


def test_require_makes_a_miss_raise_with_its_reasons(monkeypatch, runs):
    add(1)
    monkeypatch.setenv("UNDERLAY_CACHE", "require")
    assert add(1) == 2
    with pytest.raises(CacheMissError, match=r"`add` missed .*: argument `b` changed") as caught:
        add(1, 2)
    assert (caught.value.reasons, runs()) == (["argument `b` changed from 1 to 2"], 1)


class Scaler:
    def __init__(self, factor):
        self.factor = factor

    @memoize
    def scale(self, x):
        print("ran")
        return x * self.factor

    @classmethod
    @memoize
    def name(cls, suffix):
        return cls.__name__ + suffix

    @staticmethod
    @memoize
    def double(x):
        return 2 * x

    @property
    @memoize
    def square(self):
        return self.factor**2


def test_a_method_is_keyed_by_the_state_of_its_instance(runs):
    scaler = Scaler(2)
    assert [scaler.scale(3), Scaler(2).scale(3), Scaler.scale(scaler, 3), runs()] == [6, 6, 6, 1]
    scaler.factor = 3
    assert scaler.scale.explain(3).reasons == ["`self.factor` changed from 2 to 3"]
    assert scaler.scale(3) == 9
    assert scaler.scale.key(3) == Scaler.scale.key(scaler, 3)
    assert (scaler.scale.forget(3), scaler.scale.__wrapped__(1)) == (True, 3)
    assert str(inspect.signature(scaler.scale)) == "(x)"
    assert scaler.scale == scaler.scale != Scaler(3).scale


def test_class_methods_static_methods_and_properties_work():
    class Child(Scaler):
        pass

    assert [Scaler.name("!"), Child.name("!"), Scaler(3).double(2)] == ["Scaler!", "Child!", 4]
    assert [Scaler(3).square, Scaler(4).square] == [9, 16]


def test_partials_bound_methods_and_builtins_can_be_memoized():
    assert [memoize(functools.partial(pow, base))(3) for base in (2, 3)] == [8, 27]
    assert [memoize(text.upper)() for text in "ab"] == ["A", "B"]
    assert [memoize(max)(1, top) for top in (2, 3)] == [2, 3]


def test_recursion_computes_each_value_once(runs):
    @memoize
    def fibonacci(n):
        print("ran")
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    assert (fibonacci(90), runs()) == (2880067194370816120, 91)


def test_threads_that_miss_together_compute_once(runs):
    start = threading.Barrier(6)

    @memoize
    def slow():
        print("ran")
        time.sleep(0.05)
        return 7

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda _: (start.wait(), slow())[1], range(6))) == [7] * 6
    assert runs() == 1


def test_tasks_that_miss_together_compute_once(runs):
    @memoize
    async def slow(x):
        print("ran")
        await asyncio.sleep(0.01)
        return x + 1

    async def main():
        return await asyncio.gather(slow(1), slow(1), slow(2), slow(1))

    assert inspect.iscoroutinefunction(slow)
    assert (asyncio.run(main()), asyncio.run(main()), runs()) == ([2, 2, 3, 2], [2, 2, 3, 2], 2)


def test_a_cancelled_coroutine_frees_its_lock_and_one_may_retry_itself():
    @memoize(ignore=("pause", "tries"))
    async def wait(pause, tries=1):
        await asyncio.sleep(pause)
        return await wait(pause, tries - 1) if tries else "done"

    async def main():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(wait(600), 0.01)
        return await wait(0)

    assert asyncio.run(main()) == "done"


def test_ignore_takes_arguments_variables_and_paths(runs):
    log = []
    with socket.socket() as default:

        @memoize(ignore=("link", "log", "model.step", "options.debug", "color"))
        def work(model, options, link=default, **style):
            print("ran")
            log.append(1)
            model.step = len(log)
            return model.factor

        assert work(Scaler(2), {"debug": 1}) == work(Scaler(2), {"debug": 2}, 0, color="red") == 2
        assert runs() == 1
        work(Scaler(3), {}), work(Scaler(2), {"other": 1}), work(Scaler(2), {}, size=1)
        assert runs() == 3


def test_an_ignored_path_counts_where_the_same_object_has_another_name():
    read = memoize(lambda first, second: second["step"], ignore="first.step")
    assert [read(each, each) for each in ({"step": 1}, {"step": 2})] == [1, 2]


def test_a_decorating_object_does_not_put_the_docstring_in_the_key():
    class Decorated:
        def __init__(self, function):
            functools.update_wrapper(self, function)

    first, second = lambda: 1, lambda: 1
    first.__doc__ = "One."
    assert add.key(Decorated(first)) == add.key(Decorated(second))


def test_ignoring_an_argument_does_not_hide_a_global_of_that_name(load):
    mine = load("mine", "seed = 1\ndef helper(): return seed")
    work = memoize(lambda seed: mine.helper(), ignore="seed")
    assert work(0) == 1
    mine.seed = 2
    assert work(0) == 2


def test_a_caller_ignores_what_its_memoized_helper_does_and_no_more(load, runs):
    source = """
        from underlay_diskcache import memoize
        count = 0
        @memoize(ignore="count")
        def inner():
            return count * 0
        @memoize
        def outer():
            print("ran")
            return inner()
        @memoize
        def reader():
            return inner() + count
    """
    mine = load("mine", source)
    mine.outer(), mine.reader()
    mine.count = 5
    assert (mine.outer(), mine.reader(), runs()) == (0, 5, 1)


def test_a_misspelt_ignore_is_pointed_out():
    with pytest.warns(RuntimeWarning, match="`verbos`, which is not.*Did you mean `verbose`"):
        memoize(lambda verbose: 1, ignore="verbos")(True)


def test_a_call_that_changes_its_key_warns_once_from_the_callers_line_and_is_not_stored(load):
    mine = load("mine", "count = 0\ndef tick():\n global count\n count += 1\n return count")
    tick = memoize(mine.tick)
    with pytest.warns(RuntimeWarning, match="global `count` changed") as caught:
        assert [tick(), tick()] == [1, 2]
    assert [each.filename for each in caught] == [__file__]
    mine.count = 0
    assert [tick(), tick()] == [1, 2]


def test_a_generator_that_the_call_advances_gives_the_plain_sequence():
    draw = memoize(lambda generator: generator.random())
    expected = random.Random(0)
    expected = [expected.random(), expected.random()]
    with pytest.warns(RuntimeWarning, match="generator"):
        for generator in (random.Random(0), random.Random(0)):
            assert [draw(generator), draw(generator)] == expected


def test_a_file_that_changes_during_the_call_is_not_stored_under_its_old_content(tmp_path, cache):
    @memoize
    def read(path):
        path.write_text("new")
        return path.read_text()

    (tmp_path / "file").write_text("old")
    with pytest.warns(RuntimeWarning, match="argument `path` changed"):
        assert read(tmp_path / "file") == "new"
    assert len(cache) == 0


def test_a_result_that_cannot_be_stored_is_returned_with_one_warning():
    @memoize
    def numbers():
        return (n for n in range(2))

    with pytest.warns(RuntimeWarning, match="not cached.*generator") as caught:
        assert [list(numbers()), list(numbers())] == [[0, 1], [0, 1]]
    assert len(caught) == 1


def test_a_module_picked_at_run_time_is_never_a_stale_hit(load):
    def run(name):
        return importlib.import_module(name).VALUE

    plugin = load("plugin", "VALUE = 1")
    blind, trusting = memoize(run), memoize(run, ignore="importlib.import_module")
    with pytest.warns(RuntimeWarning, match="picks a module at run time"):
        assert blind("plugin") == 1
    plugin.VALUE = 2
    assert (blind("plugin"), blind.explain("plugin").hit) == (2, False)
    assert (trusting("plugin"), trusting.explain("plugin").hit) == (2, True)


def test_a_decorator_that_changes_arguments_cannot_confuse_two_calls():
    def inject(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            return function("link", *args, **kwargs)

        return wrapper

    @memoize
    @inject
    def query(link, x=0, y=2):
        return x, y

    assert [query(1), query(1, 0), query(x=5)] == [(1, 2), (1, 0), (5, 2)]


def test_a_decorator_that_only_forwards_keeps_all_spellings_on_one_entry():
    def forward(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            return function(*args, **kwargs)

        return wrapper

    same = memoize(forward(lambda a=1: a))
    assert same.key() == same.key(1) == same.key(a=1)


def test_replaced_defaults_are_bound_and_keyed():
    def plain(a=1, *, b=[1]):  # noqa: B006
        return a, b

    cached = memoize(plain)
    old = cached()
    plain.__defaults__ = (2,)
    assert (cached(), cached(1)) == ((2, [1]), (1, [1]))
    plain.__kwdefaults__["b"] = [2]
    assert (cached(), cached(b=old[1])) == ((2, [2]), (2, [1]))


def test_memoizing_keeps_neither_arguments_nor_replaced_globals_alive(load):
    mine = load("mine", "class Big: pass\nbig = Big()\ndef use(x): return bool(big)")
    use, argument = memoize(mine.use), mine.Big()
    use(argument), use(lambda argument=argument: 0)
    references = [weakref.ref(mine.big), weakref.ref(argument)]
    mine.big = argument = None
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_a_library_imported_inside_the_function_is_not_imported_for_a_hit(load, tmp_path):
    (tmp_path / "heavy-1.dist-info").mkdir()
    (tmp_path / "heavy-1.dist-info" / "METADATA").write_text("Name: heavy\nVersion: 1\n")
    load("heavy", "def run(): return 1")

    def use():
        import heavy

        return heavy.run()

    for _ in range(2):
        del sys.modules["heavy"]
        assert memoize(use)() == 1
    assert "heavy" not in sys.modules


def generate():
    yield 1


@pytest.mark.parametrize(
    ("fn", "options", "message"),
    [
        (generate, {"each": "x"}, "not yield them"),
        (3600, {}, "Options go by name"),
        (staticmethod(abs), {}, "above @memoize"),
        (abs, {"cache": "folder"}, r"Cache\(folder\)"),
        (abs, {"ttl": "soon"}, "ttl"),
        (abs, {"ignore": "a, b"}, "as a tuple"),
        (abs, {"ignore": [1]}, "takes names"),
        (abs, {"each": "y"}, r"must name a parameter \(x\)"),
        (abs, {"each": "x", "ignore": "x"}, "both"),
        (abs, {"each": "x", "batch_size": 0}, "from 1"),
        (abs, {"batch_size": 8}, "need each="),
        (abs, {"workers": 8}, "need each="),
        (abs, {"each": "x", "workers": True}, "workers= must be a whole number"),
        (abs, {"cache_if": True}, "cache_if= takes a plain function"),
        (abs, {"cache_if": asyncio.sleep}, "cache_if= takes a plain function"),
        (abs, {"code": "no"}, "code= must be True or False"),
        (abs, {"inputs": None}, "inputs= must be True or False"),
        (abs, {"ignore": "logs/*.txt"}, r"ignore=Path\('logs/\*.txt'\)"),
        (abs, {"ignore": "${HOME}"}, r"\$NAME"),
    ],
)
def test_bad_options_are_refused_at_once(fn, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        memoize(fn, **options)
