import asyncio
import functools
import inspect
import pickle
import warnings
import weakref

import pytest

from underlay_profiling import span

from .spans import timeline_args, tree


@span
def double(value, /, times=2):
    """Twice."""
    return value * times


def test_a_decorated_function_keeps_its_identity(report):
    assert pickle.loads(pickle.dumps(double))(2) == 4
    assert (double.__name__, double.__doc__, double.__wrapped__(1)) == ("double", "Twice.", 2)
    assert str(inspect.signature(double)) == "(value, /, times=2)"
    assert tree(report) == {"double": 1}


def test_methods_of_each_kind_are_timed(report):
    class Model:
        @span("method", size=1)
        def method(self):
            return self

        @span("class")
        @classmethod
        def of_class(cls):
            return cls

        @span
        @staticmethod
        def static():
            return 1

    model = Model()
    assert (model.method(), model.of_class(), model.static()) == (model, Model, 1)
    assert list(report.stats) == ["method", "class", Model.static.__qualname__]
    assert {"size": 1} in timeline_args(report)


def test_partials_builtins_and_callable_objects_are_timed(clock, report):
    class Waiter:
        async def __call__(self, seconds):
            await asyncio.sleep(0)
            clock.advance(seconds)

    assert span(functools.partial(max, 3))(5) == 5
    assert span()(len)("ab") == 2
    asyncio.run(span("wait")(functools.partial(Waiter(), 2))())
    assert tree(report, "total") == {"max": 0, "len": 0, "wait": 2}


def test_a_coroutine_is_timed_over_its_whole_await(clock, report):
    @span("fetch")
    async def fetch():
        await asyncio.sleep(0)
        clock.advance(2)
        return "done"

    coroutine = fetch()
    clock.advance(5)
    assert asyncio.run(coroutine) == "done"
    assert inspect.iscoroutinefunction(fetch)
    assert report["fetch"] == [2]


def test_a_generator_is_timed_only_while_it_runs(clock, report):
    @span("produce")
    def produce():
        for index in range(3):
            clock.advance(1)
            yield index

    for _ in produce():
        with span("consume"):
            clock.advance(10)
    assert inspect.isgeneratorfunction(produce)
    assert tree(report, "total") == {"produce": 3, "consume": 30}
    assert report.stats["produce"].errors == 0


def test_a_generator_still_takes_send_throw_and_close(report):
    log = []

    @span("echo")
    def echo():
        try:
            try:
                yield (yield "first")
            except KeyError:
                yield "caught"
            return "result"
        finally:
            log.append("closed")

    generator = echo()
    assert [next(generator), generator.send(7), generator.throw(KeyError())] == [
        "first",
        7,
        "caught",
    ]
    with pytest.raises(StopIteration, match="result"):
        next(generator)
    next(generator := echo())
    generator.close()
    next(generator := echo())
    with pytest.raises(ValueError):
        generator.throw(ValueError())
    assert log == ["closed"] * 3
    assert report.stats["echo"].errors == 1


def test_a_suspended_generator_holds_no_item():
    class Batch:
        pass

    @span
    def batches():
        yield Batch()

    generator = batches()
    batch = weakref.ref(next(generator))
    assert batch() is None


def test_an_asynchronous_generator_is_timed_only_while_it_runs(clock, report):
    @span("stream")
    async def stream():
        for _ in range(2):
            await asyncio.sleep(0)
            clock.advance(1)
            try:
                yield "item"
            except KeyError:
                yield "caught"

    async def consume():
        async for _ in stream():
            clock.advance(10)
        generator = stream()
        return [await anext(generator), await generator.athrow(KeyError())]

    assert asyncio.run(consume()) == ["item", "caught"]
    assert report.stats["stream"].total == 3


def test_the_loop_closes_an_abandoned_asynchronous_generator_once():
    log = []

    @span
    async def stream():
        try:
            yield
        finally:
            await asyncio.sleep(0)
            log.append("closed")

    async def abandon():
        asyncio.get_running_loop().set_exception_handler(lambda loop, problem: log.append(problem))
        await anext(generator := stream())
        return generator

    asyncio.run(abandon())
    assert log == ["closed"]


def plainly_wrapped(function, finish=lambda result: result):
    return functools.wraps(function)(lambda: finish(function()))


def test_a_plain_wrapper_that_hides_a_coroutine_or_generator_gets_a_warning():
    async def fetch():
        return 1

    def produce():
        yield 1

    async def stream():
        yield 1

    with pytest.warns(RuntimeWarning, match="fetch returns its coroutine .* above the def") as seen:
        assert asyncio.run(span(plainly_wrapped(fetch))()) == 1
    assert seen[0].filename == __file__
    for function in produce, stream:
        with pytest.warns(RuntimeWarning, match="covers only the making of it"):
            span(plainly_wrapped(function))()
    with warnings.catch_warnings(action="error"):
        assert span(plainly_wrapped(fetch, asyncio.run))() == 1
        assert span(plainly_wrapped(produce, list))() == [1]
