import asyncio
import contextlib
import inspect

import pytest

from underlay_profiling._wrapping import around


@pytest.fixture
def log():
    return []


@pytest.fixture
def logged(log):
    @contextlib.contextmanager
    def context():
        log.append("in")
        try:
            yield
        finally:
            log.append("out")

    return lambda function: around(function, context)


def test_the_context_covers_a_whole_await(log, logged):
    class Client:
        async def __call__(self):
            await asyncio.sleep(0)
            log.append("work")
            return 1

    assert asyncio.run(logged(Client())()) == 1
    assert log == ["in", "work", "out"]


def test_the_context_covers_a_whole_generator(log, logged):
    @logged
    def echo():
        log.append((yield 1))
        return 2

    generator = echo()
    assert inspect.isgeneratorfunction(echo)
    assert next(generator) == 1
    with pytest.raises(StopIteration, match="2"):
        generator.send("sent")
    assert log == ["in", "sent", "out"]


def test_an_asynchronous_generator_is_sent_to_thrown_into_and_closed(log, logged):
    @logged
    async def echo():
        try:
            log.append((yield 1))
            yield 2
        except KeyError:
            yield 3
        finally:
            log.append("closed")

    async def drive():
        generator = echo()
        got = [await anext(generator), await generator.asend("sent")]
        got.append(await generator.athrow(KeyError()))
        await generator.aclose()
        return got + [item async for item in echo()]

    assert asyncio.run(drive()) == [1, 2, 3, 1, 2]
    assert log == ["in", "sent", "closed", "out", "in", None, "closed", "out"]


def test_static_and_class_methods_stay_what_they_are(log, logged):
    class Owner:
        static = logged(staticmethod(lambda x: x))
        bound = logged(classmethod(lambda cls: cls))

    assert (Owner().static(1), Owner().bound()) == (1, Owner)
    assert log == ["in", "out"] * 2


def test_only_callables_are_accepted(logged):
    with pytest.raises(TypeError, match="got str"):
        logged("name")
