import io
import sys
import time
from types import SimpleNamespace

import pytest
import tqdm as real_tqdm
from hypothesis import given, settings
from hypothesis import strategies as st

from underlay_helpers import _meter, _progress, tqdm, trange


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def stderr(monkeypatch):
    """Swaps stderr when called: pytest puts its own back between a fixture and the test."""

    def use(stream):
        monkeypatch.setattr(sys, "stderr", stream)
        return stream

    return use


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, sleep=time.sleep)
    clock.perf_counter = lambda: clock.now
    monkeypatch.setattr(_progress, "time", clock)
    return clock


@settings(max_examples=500)
@given(
    n=st.integers(0, 120) | st.integers(0, 10**13),
    total=st.none() | st.integers(0, 120) | st.integers(0, 10**13),
    elapsed=st.just(0) | st.floats(0.001, 10**5),
    desc=st.sampled_from(["", "train", "学習"]),
    unit_scale=st.booleans(),
    columns=st.none() | st.integers(90, 160),
    ascii=st.booleans(),
)
def test_the_text_is_tqdms(n, total, elapsed, desc, unit_scale, columns, ascii):
    expected = real_tqdm.tqdm.format_meter(n, total, elapsed, columns, desc, ascii, "B", unit_scale)
    blocks = _meter.ASCII_BLOCKS if ascii else _meter.BLOCKS
    options = {"desc": desc, "unit": "B", "unit_scale": unit_scale, "columns": columns}
    assert _meter.meter(n, total, elapsed, blocks=blocks, **options) == expected


def test_a_rate_below_one_works_with_unit_scale(stderr, clock):
    log = stderr(io.StringIO())
    with tqdm(total=2000, unit_scale=True) as bar:
        clock.now = 4
        bar.update()
    assert log.getvalue().endswith("| 1.00/2.00k [00:04<2:13:16, 4.00s/it]\n")


def test_a_terminal_is_redrawn_at_most_rate_times_a_second(stderr, clock):
    screen = stderr(Terminal())
    for index in trange(1000, rate=4):
        clock.now = index / 128
    assert screen.getvalue().count("\r") == 1 + int(999 / 128 * 4) + 1
    assert "100%" in screen.getvalue().split("\r")[-1]


def test_a_log_file_gets_occasional_lines(stderr, clock):
    log = stderr(io.StringIO())
    for index in trange(3500, desc="epoch"):
        clock.now = index / 100
    assert "\r" not in log.getvalue()
    assert [line[:11] for line in log.getvalue().splitlines()] == [
        "epoch:   0%", "epoch:  29%", "epoch:  57%", "epoch:  86%", "epoch: 100%",
    ]  # fmt: skip


def test_a_loop_that_turns_slow_still_redraws(stderr):
    screen = stderr(Terminal())
    fast = 300_000
    for index in trange(fast + 200):
        if index > fast:
            if f"| {index}/" in screen.getvalue():
                break
            time.sleep(0.03)
    assert index < fast + 199


def test_break_ends_the_line_and_closing_again_does_nothing(stderr):
    screen = stderr(Terminal())
    bar = trange(10)
    for index in bar:
        if index == 3:
            break
    drawn = screen.getvalue()
    assert "3/10" in drawn.split("\r")[-1] and drawn.endswith("\n")
    bar.close()
    bar.update(1, close=True)
    assert screen.getvalue() == drawn


def test_a_shorter_line_covers_the_longer_one_and_a_long_one_is_cut(stderr):
    screen = stderr(Terminal())
    with tqdm(desc="long" * 50) as bar:
        bar.set_description("short")
    first, *_, last = screen.getvalue().split("\r")[1:]
    assert len(first) == 79 and last.startswith("short: 0it [")
    assert len(screen.getvalue().split("\r")[2].rstrip("\n")) == 79


def test_write_takes_the_bars_line_only_on_a_terminal(stderr):
    for stream, expected in (Terminal(), "\r\x1b[Khello\n"), (io.StringIO(), "hello\n"):
        stderr(stream)
        tqdm.write("hello")
        assert stream.getvalue() == expected


def test_length_comes_from_the_iterable_or_the_total(stderr):
    log = stderr(io.StringIO())
    assert len(tqdm("abc", disable=True)) == len(tqdm(total=3, disable=True)) == 3
    assert list(tqdm(iter("abc"), disable=True)) == ["a", "b", "c"]
    assert log.getvalue() == ""


def test_a_closed_stream_does_not_end_the_work(stderr):
    log = stderr(io.StringIO())
    assert [log.close() or index for index in trange(3)] == [0, 1, 2]


def test_a_description_of_none_is_no_description(capsys):
    tqdm(total=1, desc=None).close()
    assert capsys.readouterr().err.startswith("  0%|")
