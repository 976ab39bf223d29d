import asyncio
import gc
import inspect
import random
import time
import weakref

import numpy as np
import pytest

from underlay_helpers import IncrementIndex, disable_gc, fretry

pytestmark = pytest.mark.filterwarnings("ignore:.*retry \\d+ of:RuntimeWarning")


@pytest.fixture(autouse=True)
def _quick_collections():
    """Each retry after a `MemoryError` collects, which is slow with other tests' objects alive."""
    gc.freeze()
    yield
    gc.unfreeze()


def halve(n):
    return n // 2


def step(data, batch=32, *, tag="default"):
    if batch > 8:
        raise MemoryError(batch)
    return data, batch, tag


@pytest.mark.parametrize("how", [{"mod_args": (None, halve)}, {"mod_kwargs": {"batch": halve}}])
def test_a_modifier_finds_its_parameter_however_it_was_passed(how):
    retried = fretry(step, **how)
    assert retried("d", 64, tag="kept") == ("d", 8, "kept")
    assert retried(data="d", batch=20) == ("d", 5, "default")
    assert retried("d") == ("d", 8, "default")
    assert inspect.signature(retried) == inspect.signature(step)


def test_modifiers_reach_into_star_arguments():
    @fretry(mod_args=(None, None, halve), mod_kwargs={"k": halve, "absent": halve})
    def f(a, /, *rest, **named):
        assert rest[1] < 4
        return a, rest, named

    assert f(8, 8, 8, k=8, j=8) == (8, (8, 2), {"k": 2, "j": 8})


def test_retries_are_bounded_and_the_last_error_surfaces():
    with pytest.warns(RuntimeWarning) as seen, pytest.raises(MemoryError, match="64") as caught:
        fretry(step, mod_args=(None, halve), max_retries=2)("d", 256)
    assert caught.value.__context__ is None
    assert [str(w.message) for w in seen] == [
        "step failed with MemoryError: 256; retry 1 of 2",
        "step failed with MemoryError: 128; retry 2 of 2",
    ]
    assert {w.filename for w in seen} == {__file__}


def test_other_exceptions_are_not_retried():
    with pytest.raises(MemoryError, match="32"):
        fretry(exceptions=[KeyError], mod_args=(None, halve))(step)("d")


def test_coroutines_are_retried_after_the_wait():
    @fretry(mod_args=(halve,), wait=0.01)
    async def load(batch):
        await asyncio.sleep(0)
        return step("d", batch)

    start = time.monotonic()
    assert inspect.iscoroutinefunction(load)
    assert asyncio.run(load(32)) == ("d", 8, "default")
    assert time.monotonic() - start >= 0.019


@pytest.mark.parametrize("keeps", ["nothing", "the error", "a cycle"])
def test_a_failed_attempts_arrays_are_freed_before_the_next(keeps):
    earlier, errors = [], []

    @fretry(exceptions=RuntimeError, mod_args=(halve,))
    def attempt(batch):
        assert [ref() for ref in earlier] == [None] * len(earlier)
        activations = [np.ones(batch)]
        earlier.append(weakref.ref(activations[0]))
        if keeps == "a cycle":
            activations.append(activations)
        if batch > 1:
            error = RuntimeError("CUDA out of memory" if keeps == "a cycle" else "failed")
            errors.append(error if keeps == "the error" else None)
            raise error
        return len(earlier)

    with disable_gc():
        assert attempt(4) == 3


def test_increment_index_allows_max_retries_for_each_outer_call():
    class Samples:
        @fretry(mod_args=(None, IncrementIndex(max=3)))
        def __getitem__(self, index):
            if index % 10 < 5:
                raise OSError(f"sample {index} is bad")
            return index

    assert [Samples()[index] for index in (2, 12, 22, 7)] == [5, 15, 25, 7]
    with pytest.raises(OSError, match="sample 4 "):
        Samples()[1]


@pytest.mark.parametrize(
    ("fn", "options", "message"),
    [
        (step, {"mod_kwargs": {"batches": halve}}, "'batches'"),
        (step, {"mod_args": (None, None, halve)}, "argument 2"),
        (step, {"mod_args": (halve,), "mod_kwargs": {"data": halve}}, "both modify"),
        (step, {"mod_args": (3,)}, "callable"),
        (lambda: (yield), {}, "generator"),
    ],
)
def test_mistakes_are_refused_when_decorating(fn, options, message):
    with pytest.raises(TypeError, match=message):
        fretry(fn, **options)


@pytest.mark.parametrize("exceptions", [OSError, (OSError, KeyError)])
def test_exceptions_in_place_of_the_function_show_the_right_call(exceptions):
    with pytest.raises(TypeError, match="exceptions="):
        fretry(exceptions)


def waits_of(monkeypatch, asynchronous=False, **options):
    waits = []

    async def fail_later():
        raise OSError

    async def sleep(seconds):
        waits.append(seconds)

    monkeypatch.setattr(time, "sleep", waits.append)
    monkeypatch.setattr(asyncio, "sleep", sleep)
    with pytest.raises(OSError):
        if asynchronous:
            asyncio.run(fretry(fail_later, **options)())
        fretry(open, **options)("")
    return waits


@pytest.mark.parametrize("asynchronous", [False, True])
def test_waits_grow_up_to_a_limit(monkeypatch, asynchronous):
    options = {"wait": 1, "backoff": 3, "max_retries": 4, "max_wait": 10}
    assert waits_of(monkeypatch, asynchronous, **options) == [1, 3, 9, 10]


def test_the_default_limit_is_a_minute_or_the_wait_itself(monkeypatch):
    assert waits_of(monkeypatch, wait=1, backoff=2, max_retries=2000)[-1] == 60
    assert waits_of(monkeypatch, wait=90, max_retries=2) == [90, 90]


def test_jitter_shortens_waits_and_leaves_the_programs_random_numbers_alone(monkeypatch):
    state = random.getstate()
    waits = waits_of(monkeypatch, wait=8, jitter=0.25)
    assert 6 <= min(waits) < 7 < max(waits) <= 8
    assert random.getstate() == state


@pytest.mark.parametrize(
    "options",
    [{"backoff": 2}, {"jitter": 1}, {"wait": 1, "backoff": 0.5}, {"wait": 1, "jitter": 2}],
)
def test_a_senseless_back_off_is_refused(options):
    with pytest.raises(ValueError, match="backoff"):
        fretry(**options)


def test_the_function_may_be_passed_as_func():
    assert fretry(func=step, mod_kwargs={"batch": halve})("d") == ("d", 8, "default")
    with pytest.raises(TypeError, match="pass one"):
        fretry(step, func=step)
