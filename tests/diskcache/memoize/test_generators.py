"""Memoized generators."""

import asyncio
import contextlib
import functools
import inspect
import io
import itertools
from pathlib import Path

import pytest

from tests.diskcache.memoize.chat import chat_server
from underlay_diskcache import Cache, CacheMissError, caching_disabled, memoize

pytestmark = pytest.mark.filterwarnings("error")


@memoize
def count(stop):
    for number in range(stop):
        print("ran")
        yield number
    return "end"


@memoize
async def count_async(stop):
    for number in range(stop):
        print("ran")
        await asyncio.sleep(0)
        yield number


async def take(items, most=None):
    taken = []
    async with contextlib.aclosing(items):
        async for item in items:
            taken.append(item)
            if len(taken) == most:
                break
    return taken


def test_items_pass_as_they_come_and_are_replayed_with_the_return_value(runs):
    def delegate():
        yield (yield from count(2))

    items = delegate()
    assert [(next(items), runs()) for _ in range(3)] == [(0, 1), (1, 1), ("end", 0)]
    assert (list(delegate()), runs(), count.peek(2)) == ([0, 1, "end"], 0, [0, 1])
    assert (list(count(0)), count.explain(0).hit, count.entries()[1].load()) == ([], True, [0, 1])


def test_an_async_generator_is_stored_only_at_its_end(runs):
    assert (asyncio.run(take(count_async(3), 3)), count_async.explain(3).hit) == ([0, 1, 2], False)
    assert [asyncio.run(take(count_async(3))) for _ in "12"] == [[0, 1, 2]] * 2
    assert runs() == 6


def test_they_are_still_generator_functions_that_check_their_arguments_at_once():
    assert inspect.isgeneratorfunction(count) and inspect.isasyncgenfunction(count_async)
    assert inspect.isgenerator(count(1)) and inspect.isasyncgen(count_async(1))
    with pytest.raises(TypeError, match="missing 1 required"):
        count()


def test_a_generator_that_is_left_or_fails_stores_nothing_and_is_closed(runs):
    @memoize
    def fragile():
        try:
            yield 1
            raise OSError("cut off")
        finally:
            print("ran")

    items = fragile()
    next(items), items.close()
    assert runs() == 1
    with pytest.raises(OSError, match="cut off"):
        list(fragile())
    assert not fragile.explain().hit


def test_two_runs_of_one_call_do_not_wait_for_each_other():
    assert list(zip(count(2), count(2), strict=True)) == [(0, 0), (1, 1)]


def test_an_item_is_stored_as_it_was_when_yielded():
    np = pytest.importorskip("numpy")

    @memoize
    def growing():
        buffer, words = np.zeros(1), []
        for number in range(3):
            buffer[0] = number
            words.append(number)
            yield buffer, words, {"own": number}

    def consume():
        return [(array[0], list(words), own.pop("own")) for array, words, own in growing()]

    assert consume() == consume() == [(0, [0], 0), (1, [0, 1], 1), (2, [0, 1, 2], 2)]
    assert growing.cache_info().hits == 1


def echo():
    heard = "nothing"
    for _ in range(3):
        try:
            heard = (yield heard) or heard
        except KeyError:
            heard = "caught"


async def echo_async():
    heard = "nothing"
    for _ in range(3):
        try:
            heard = (yield heard) or heard
        except KeyError:
            heard = "caught"


@pytest.mark.parametrize(("way", "message"), [("send", "word"), ("throw", KeyError())])
def test_what_is_sent_in_reaches_the_function_on_a_miss_and_on_a_hit(way, message):
    def converse(items):
        return [next(items), getattr(items, way)(message), *items]

    async def converse_async(items):
        return [await anext(items), await getattr(items, f"a{way}")(message), *await take(items)]

    expected, cached, cached_async = converse(echo()), memoize(echo), memoize(echo_async)
    with pytest.warns(RuntimeWarning, match="sent into it"):
        assert converse(cached()) == asyncio.run(converse_async(cached_async())) == expected
    assert list(cached()) == asyncio.run(take(cached_async())) == ["nothing"] * 3
    assert converse(cached()) == asyncio.run(converse_async(cached_async())) == expected


def test_an_endless_generator_stops_being_kept(tmp_path):
    @Cache(tmp_path, size_limit="100kB").memoize
    def endless():
        yield from itertools.repeat("x" * 1000)

    with pytest.warns(RuntimeWarning, match="more than 100,000 bytes"):
        assert len(list(itertools.islice(endless(), 200))) == 200


def test_a_decorator_that_hides_a_generator_gets_advice_that_works():
    def traced(function):
        return functools.wraps(function)(lambda *args: function(*args))

    with pytest.warns(RuntimeWarning, match="generator object.*below any other decorator"):
        assert list(memoize(traced(count.__wrapped__))(2)) == [0, 1]
    assert list(traced(count)(2)) == [0, 1] and count.explain(2).hit


def test_an_item_that_cannot_be_stored_passes_with_a_warning():
    @memoize
    def nested():
        yield (number for number in [1])

    with pytest.warns(RuntimeWarning, match="not cached.*generator"):
        assert [list(each) for each in nested()] == [[1]]


def test_the_files_that_it_reads_count_and_those_of_its_consumer_do_not(tmp_path):
    @memoize
    def lines(name):
        yield "start"
        with open(f"{name}.txt") as file:
            yield from file

    data, other = tmp_path / "data.txt", tmp_path / "other.txt"
    data.write_text("a"), other.write_text("x")
    assert [line + other.read_text() for line in lines(str(tmp_path / "data"))] == ["startx", "ax"]
    other.write_text("y")
    assert lines.explain(str(tmp_path / "data")).hit
    data.write_text("b")
    assert list(lines(str(tmp_path / "data"))) == ["start", "b"]


def test_a_stream_that_it_reads_ends_where_it_did():
    lines = memoize(lambda upload: (yield from upload))
    for upload in io.StringIO("a\nb"), io.StringIO("a\nb"):
        assert (list(lines(upload)), upload.tell()) == (["a\n", "b"], 3)
    assert lines.cache_info().hits == 1


def test_cache_if_and_the_modes_apply(monkeypatch, runs):
    picky = memoize(count.__wrapped__, cache_if=lambda items: len(items) > 1)
    list(picky(1)), list(picky(2))
    assert [picky.explain(1).hit, picky.explain(2).hit, runs()] == [False, True, 3]
    with caching_disabled():
        items = picky(2)
    assert (list(items), runs()) == ([0, 1], 2)
    monkeypatch.setenv("UNDERLAY_CACHE", "require")
    with pytest.raises(CacheMissError):
        next(picky(1))


def test_without_its_code_in_the_key_a_generator_is_not_taken_for_a_function(load):
    source = "from underlay_diskcache import memoize\n@memoize(code=False)\ndef f(): {} [1]"
    assert list(load("mine", source.format("yield")).f()) == [[1]]
    plain = load("mine", source.format("return")).f
    assert plain() == plain() == [1]
    assert list(load("mine", source.format("yield")).f()) == [[1]]


def test_a_streamed_answer_of_the_openai_client_is_replayed_with_no_server():
    openai = pytest.importorskip("openai")

    @memoize(ignore="client")
    async def answer(client, text):
        messages = [{"role": "user", "content": text}]
        async for chunk in await client.chat.completions.create(
            model="m", messages=messages, stream=True
        ):
            yield chunk

    async def ask(url):
        async with openai.AsyncOpenAI(base_url=url, api_key="none") as client:
            return await take(answer(client, "one two"))

    with chat_server() as url:
        chunks = asyncio.run(ask(url))
    assert [chunk.choices[0].delta.content for chunk in chunks] == ["one", "two"]
    assert asyncio.run(take(answer(None, "one two"))) == chunks


def test_a_caller_that_stops_early_still_depends_on_what_was_read(tmp_path):
    @memoize
    async def lines(name):
        for line in Path(f"{name}.txt").read_text().split():
            yield line

    @memoize
    async def first(name):
        async for line in lines(name):
            return line

    for text in "ab":
        (tmp_path / "data.txt").write_text(f"{text} rest")
        assert asyncio.run(first(str(tmp_path / "data"))) == text
