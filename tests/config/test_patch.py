import asyncio
import contextlib
import contextvars
import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from underlay_config._state import frames


def test_every_form_of_call_patches(config):
    config.limit = 1
    with config.patch("limit", None), config.patch(unroll=1, rate=2), config.patch():
        assert (config.limit, config.unroll, config.rate) == (None, 1, 2.0)
    with config.patch({"triton.cudagraphs": True, "triton": {"tuning": {"rounds": 2}}}, unroll=3):
        assert (config.triton.cudagraphs, config.triton.tuning.rounds, config.unroll) == (
            True,
            2,
            3,
        )
    assert [option.name for option in config.describe() if option.changed] == ["limit"]


@pytest.mark.parametrize("arguments", [("unroll",), ({"unroll": 1}, 2), (1, 2), ({1: 2},)])
def test_a_malformed_call_is_refused(config, arguments):
    with pytest.raises(TypeError, match=r"write patch|is a string"):
        config.patch(*arguments)


def test_options_may_be_named_like_the_parameters_of_patch(make):
    config = make("self = 0\nname = 0\nvalue = 0\nvalues = 0")
    with config.patch(self=1, name=2, value=3, values=4):
        assert list(config.get_config_copy().values()) == [1, 2, 3, 4]


def test_an_error_ends_a_patch(config):
    with pytest.raises(ZeroDivisionError), config.patch(unroll=0):
        1 / config.unroll
    assert config.unroll == 4


def test_an_assignment_to_a_patched_option_lasts_until_that_patch_ends(config):
    patch = config.patch(unroll=1)
    with patch:
        with config.patch(rate=2):
            config.unroll = 2
            config.verbose = True
        assert config.unroll == 2
        assert contextvars.Context().run(lambda: config.unroll) == 4
    assert (config.unroll, config.verbose) == (4, True)
    with patch:
        assert config.unroll == 1


def test_leaving_a_patch_shows_what_another_thread_assigned_meanwhile(config):
    with config.patch(unroll=1):
        contextvars.Context().run(setattr, config, "unroll", 2)
        assert config.unroll == 1
    assert config.unroll == 2


def test_one_patch_is_nested_and_shared_between_threads(config):
    shared, together = config.patch(unroll=100), threading.Barrier(4)

    def work(mine):
        seen = []
        with shared:
            with config.patch(unroll=mine):
                with shared:
                    together.wait(60)
                    seen.append(config.unroll)
                together.wait(60)
                seen.append(config.unroll)
            seen.append(config.unroll)
        return [*seen, config.unroll]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [[100, mine, 100, 4] for mine in range(4)]


def test_a_task_inherits_a_patch_and_keeps_its_own_changes(config):
    async def child(value):
        inherited = config.unroll
        config.unroll = value
        await asyncio.sleep(0)
        return inherited, config.unroll

    async def main():
        with config.patch(unroll=8):
            tasks = [asyncio.create_task(child(value)) for value in (1, 2)]
        return await asyncio.gather(*tasks), config.unroll

    assert asyncio.run(main()) == ([(8, 1), (8, 2)], 4)


def test_closure_patchers_revert_in_any_order(config):
    before = config.get_hash()
    first = config._make_closure_patcher(unroll=1, rate=1)()
    second = config._make_closure_patcher(unroll=2)()
    assert config.get_hash() != before
    first()
    assert (config.unroll, config.rate) == (2, 0.5)
    second()
    assert (config.unroll, config.get_hash()) == (4, before)


def test_ending_a_patch_that_is_not_active_is_an_error_that_harms_no_other(config):
    revert = contextvars.Context().run(config._make_closure_patcher(unroll=1))
    with config.patch(unroll=2):
        with pytest.raises(RuntimeError, match="thread or task that began it"):
            revert()
        assert config.unroll == 2


def test_a_generator_that_holds_a_patch_can_be_closed_from_another_context(config):
    def holding():
        with config.patch(unroll=1):
            yield

    generator = holding()
    contextvars.Context().run(next, generator)
    generator.close()
    assert config.unroll == 4


@contextlib.contextmanager
def wrapping(patch):
    with patch:
        yield


@contextlib.contextmanager
def stacking(patch):
    with contextlib.ExitStack() as stack:
        stack.enter_context(patch)
        yield


class Forwarding:
    def __init__(self, patch):
        self.patch = patch

    def __enter__(self):
        self.patch.__enter__()

    def __exit__(self, *error):
        self.patch.__exit__(*error)


class Delegating(Forwarding):
    def start(self):
        self.stack = contextlib.ExitStack()
        self.stack.enter_context(self.patch)

    def stop(self):
        self.stack.close()

    def __enter__(self):
        self.start()

    def __exit__(self, *error):
        self.stop()


def returning(patch):
    stack = contextlib.ExitStack()
    stack.enter_context(patch)
    return stack


WRAPPERS = [wrapping, stacking, Forwarding, Delegating, returning]
WRAPPERS += [lambda patch: Forwarding(wrapping(Forwarding(patch)))]


@pytest.mark.parametrize("wrap", [lambda patch: patch, *WRAPPERS])
@pytest.mark.parametrize("finish", [list, lambda generator: generator.close()])
@pytest.mark.parametrize("where", ["here", "in a copy", "elsewhere"])
def test_a_patch_in_a_generator_ends_for_everyone(config, wrap, finish, where):
    def holding():
        with wrap(config.patch(unroll=1, rate=1)):
            yield

    def seen():
        return config.unroll, config.rate, config.get_hash()

    plain, on_top = seen(), config.patch(rate=2)(seen)()
    next(generator := holding())
    inherited = contextvars.copy_context()
    with config.patch(rate=2):
        assert seen()[:2] == (1, 2) and inherited.run(seen)[:2] == (1, 1)
        contexts = {"in a copy": contextvars.copy_context(), "elsewhere": contextvars.Context()}
        contexts[where].run(finish, generator) if where in contexts else finish(generator)
        assert seen() == on_top
    assert seen() == inherited.run(seen) == plain


def test_an_abandoned_async_generator_takes_its_patch_with_it(config):
    async def stream():
        with contextlib.ExitStack() as stack, config.patch(unroll=2):
            stack.enter_context(config.patch(rate=2))
            yield

    async def consume():
        for _ in range(50):
            async for _ in stream():
                assert (config.unroll, config.rate) == (2, 2)
                break
            gc.collect(0)
            for _ in range(5):
                await asyncio.sleep(0)
            assert (config.unroll, config.rate) == (4, 0.5)
        return len(frames.current()[frames._HELD])

    assert asyncio.run(consume()) == 2  # Ended patches do not pile up.


def test_a_generator_ends_only_its_own_use_of_a_shared_patch(config):
    patch = config.patch(unroll=1)

    def holding():
        with patch:
            yield

    first, second, theirs = holding(), holding(), contextvars.Context()
    contextvars.Context().run(next, first)
    theirs.run(next, second)
    with patch:
        first.close()
        assert config.unroll == theirs.run(lambda: config.unroll) == 1
    second.close()
    assert config.unroll == theirs.run(lambda: config.unroll) == 4


def test_a_patch_begun_in_a_generator_can_be_ended_by_other_code(config):
    patch = config.patch(unroll=1)

    def fixture():
        patch.__enter__()
        yield

    next(fixture())
    assert config.unroll == 1
    patch.__exit__(None, None, None)
    assert (config.unroll, frames._held) == (4, {})


@pytest.mark.parametrize("wrap", WRAPPERS)
def test_a_task_keeps_a_patch_from_a_context_manager_as_from_any_with(config, wrap):
    with wrap(config.patch(unroll=1)):
        task = contextvars.copy_context()
    assert (config.unroll, task.run(lambda: config.unroll)) == (4, 1)


def test_an_async_context_manager_of_the_users_ends_with_its_generator(config):
    class Session(Forwarding):
        async def __aenter__(self):
            self.__enter__()

        async def __aexit__(self, *error):
            self.__exit__(*error)

    async def stream():
        async with Session(config.patch(unroll=2)):
            yield

    async def consume():
        await anext(items := stream())
        during = config.unroll
        await asyncio.ensure_future(items.aclose())
        return during, config.unroll

    assert asyncio.run(consume()) == (2, 4)


def test_a_generator_forgets_the_frames_built_on_it_only_once_nobody_has_them(config):
    def holding():
        with config.patch(unroll=1):
            yield

    next(generator := holding())
    with config.patch(rate=2), config.patch(limit=3):
        task = contextvars.copy_context()
    for _ in range(1000):
        with config.patch(rate=3), config.patch(rate=4):
            pass
    assert len(frames._tracked) < 200
    assert task.run(lambda: (config.unroll, config.rate, config.limit)) == (1, 2, 3)
    generator.close()
    assert task.run(lambda: (config.unroll, config.rate, config.limit)) == (4, 2, 3)
