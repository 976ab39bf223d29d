import gc
import inspect

import pytest

import underlay_helpers as h
from tests.support import run_code


def test_panic_raises_what_it_is_given():
    for error, kind in (None, RuntimeError), (KeyError, KeyError), (OSError("x"), OSError):
        with pytest.raises(kind):
            h.panic(error)


def test_select_first_inited_stops_at_the_first_that_works():
    assert h.select_first_inited([h.panic, lambda: 1, pytest.fail], "none") == 1
    assert h.select_first_inited([(int, h.panic), [int, list]], "none") == (0, [])


@pytest.mark.parametrize(
    ("candidates", "kinds"),
    [([h.panic, lambda: 1 / 0], [RuntimeError, ZeroDivisionError]), ([], [ValueError])],
)
def test_select_first_inited_gives_every_reason(candidates, kinds):
    with pytest.raises(ExceptionGroup, match="no device") as caught:
        h.select_first_inited(candidates, "no device")
    assert [type(error) for error in caught.value.exceptions] == kinds


def test_suppress_finalizing_keeps_the_function_and_its_errors():
    def close(handle, force=False):
        raise OSError

    wrapped = h.suppress_finalizing(close)
    assert wrapped.__name__ == "close" and inspect.signature(wrapped) == inspect.signature(close)
    with pytest.raises(OSError):
        wrapped(1)


def test_suppress_finalizing_hides_errors_at_exit():
    program = """
        from underlay_helpers import suppress_finalizing
        class Device:
            {}
            def __del__(self):
                raise RuntimeError("driver is gone")
        device = Device()
    """
    assert "driver is gone" in run_code(program.format("")).stderr
    assert run_code(program.format("@suppress_finalizing")).stderr == ""


def test_wait_cond_returns_the_value_that_it_waited_for():
    assert h.wait_cond(next, iter(range(9)), value=5) == 5


def test_wait_cond_checks_once_with_no_time():
    values = iter(range(9))
    with pytest.raises(TimeoutError, match=r"^queue: expected 5 .* last value was 0"):
        h.wait_cond(next, values, value=5, timeout_ms=0, msg="queue")
    assert next(values) == 1


def test_a_long_wait_sleeps_between_polls():
    polls = []
    with pytest.raises(TimeoutError):
        h.wait_cond(polls.append, 0, timeout_ms=200)
    assert len(polls) < 40


@pytest.mark.parametrize("enabled", [True, False])
def test_recursion_and_errors_leave_the_collector_as_found(enabled):
    @h.disable_gc()
    def recurse(depth):
        if depth:
            recurse(depth - 1)
        assert not gc.isenabled()
        if depth == 3:
            raise KeyError

    gc.enable() if enabled else gc.disable()
    try:
        with pytest.raises(KeyError):
            recurse(3)
        assert gc.isenabled() == enabled
    finally:
        gc.enable()


def test_a_pause_that_ends_as_another_begins_leaves_the_collector_on(monkeypatch):
    def end_the_other_just_after_answering():
        monkeypatch.undo()
        other.__exit__()
        return False

    other = h.disable_gc()
    other.__enter__()
    monkeypatch.setattr(gc, "isenabled", end_the_other_just_after_answering)
    try:
        with h.disable_gc():
            pass
        assert gc.isenabled()
    finally:
        gc.enable()


def test_disable_gc_refuses_a_function_whose_body_runs_later():
    with pytest.raises(TypeError, match="inside it"):
        h.disable_gc()(lambda: (yield))


def test_panic_takes_its_error_by_either_name_or_makes_it():
    for call in (
        lambda: h.panic(e=KeyError("k")),
        lambda: h.panic(error=KeyError("k")),
        lambda: h.panic(KeyError, "k"),
    ):
        with pytest.raises(KeyError, match="k"):
            call()
