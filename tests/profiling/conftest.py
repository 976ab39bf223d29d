import pytest

from underlay_profiling import ProfileSession
from underlay_profiling._recording import recorder


class Clock:
    """Stands still until a test moves it."""

    def __init__(self):
        self.nanoseconds = 10**12

    def __call__(self):
        return self.nanoseconds

    def advance(self, seconds):
        self.nanoseconds += round(seconds * 1e9)


@pytest.fixture
def clock():
    clock = Clock()
    recorder.use_clock(clock)
    yield clock
    recorder.use_clock(None)


@pytest.fixture
def report(request):
    """The report of a running session, which starts after the clock if the test has one."""
    if "clock" in request.fixturenames:
        request.getfixturevalue("clock")
    with ProfileSession(quiet=True) as report:
        yield report
