import asyncio
import functools
import inspect
import unittest

import pytest


def test_a_function_keeps_its_signature_and_can_recurse(config):
    def original(depth: int = 0):
        """Documented."""
        return [config.unroll, *(decorated(depth - 1) if depth else ())]

    decorated = config.patch(unroll=8)(original)
    assert (decorated(2), config.unroll) == ([8, 8, 8], 4)
    assert decorated.__wrapped__ is original and decorated.__doc__ == "Documented."
    assert inspect.signature(decorated) == inspect.signature(original)


def test_methods_of_every_kind_are_decorated(config):
    patch = config.patch(unroll=8)

    class Model:
        plain = patch(lambda self: config.unroll)
        static = patch(staticmethod(lambda: config.unroll))
        bound = patch(classmethod(lambda cls: config.unroll))

    assert (Model().plain(), Model().static(), Model.bound()) == (8, 8, 8)


def test_a_coroutine_is_patched_across_awaits_and_in_its_tasks(config):
    async def read():
        await asyncio.sleep(0)
        return config.unroll

    class Reader:
        async def __call__(self):
            return await read()

    @config.patch(unroll=8)
    async def decorated():
        with config.patch(rate=1):
            return await read(), await asyncio.create_task(read()), config.rate

    async def main():
        others = [config.patch(unroll=1)(f)() for f in (Reader(), functools.partial(read))]
        return await asyncio.gather(decorated(), read(), *others)

    assert inspect.iscoroutinefunction(decorated)
    assert asyncio.run(main()) == [(8, 8, 1.0), 4, 1, 1]


def test_a_cancelled_coroutine_cleans_up_under_its_patch(config):
    seen = []

    @config.patch(unroll=8)
    async def waiting():
        try:
            await asyncio.Event().wait()
        finally:
            seen.append(config.unroll)

    async def main():
        task = asyncio.create_task(waiting())
        await asyncio.sleep(0)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    assert seen == [8]


def test_a_generator_is_patched_only_while_it_runs(config):
    seen = []

    @config.patch(unroll=8)
    def decorated():
        try:
            config.unroll = yield config.unroll
            with config.patch(rate=2):
                try:
                    yield config.unroll, config.rate
                except KeyError:
                    yield config.unroll, config.rate, config.verbose
            return "done"
        finally:
            seen.append(config.unroll)

    assert inspect.isgeneratorfunction(decorated)
    generator = decorated()
    assert (next(generator), config.unroll) == (8, 4)
    assert (generator.send(9), config.unroll, config.rate) == ((9, 2.0), 4, 0.5)
    with config.patch(verbose=True):
        assert generator.throw(KeyError()) == (9, 2.0, True)
    with pytest.raises(StopIteration, match="done"):
        next(generator)
    abandoned = decorated()
    next(abandoned)
    abandoned.close()
    assert (seen, config.unroll) == ([9, 8], 4)


def test_an_async_generator_is_patched_only_while_it_runs(config):
    seen, kept = [], []

    @config.patch(unroll=8)
    async def decorated():
        try:
            for _ in range(2):
                await asyncio.sleep(0)
                yield config.unroll
        finally:
            await asyncio.sleep(0)
            seen.append(config.unroll)

    async def main():
        kept.extend(decorated() for _ in range(8))
        for generator in kept:  # Left for the loop to close as it shuts down.
            await anext(generator)
        await kept[0].aclose()
        return [(item, config.unroll) async for item in decorated()]

    assert inspect.isasyncgenfunction(decorated)
    assert asyncio.run(main()) == [(8, 4), (8, 4)]
    assert seen == [8] * 9


@pytest.mark.parametrize("base", [unittest.TestCase, unittest.IsolatedAsyncioTestCase])
def test_a_test_case_is_patched_throughout_and_a_subclass_wins(config, base):
    seen = []

    def note(test):
        seen.append((config.unroll, config.rate))

    @config.patch(unroll=1, rate=1)
    class Parent(base):
        setUpClass = tearDownClass = classmethod(note)
        setUp = tearDown = test_it = note

    @config.patch(unroll=2)
    class Child(Parent):
        pass

    for case in (Parent, Child):
        result = unittest.TestResult()
        unittest.defaultTestLoader.loadTestsFromTestCase(case).run(result)
        assert result.wasSuccessful() and config.unroll == 4
    assert seen == [(1, 1.0)] * 5 + [(2, 1.0)] * 5


@pytest.mark.parametrize("target", [dict, 3])
def test_anything_else_is_refused(config, target):
    with pytest.raises(TypeError, match="TestCase"):
        config.patch(unroll=1)(target)
