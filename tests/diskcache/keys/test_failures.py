"""The error for a value with no key names what the user can see, and its advice works at once."""

import ast
import collections
import functools
import io
import re
import socket
import sqlite3
from contextlib import closing

import pytest

from underlay_diskcache import memoize

pytestmark = pytest.mark.filterwarnings("error")


def stream():
    return (n for n in ())


class Job:
    def __init__(self, held):
        self.held = held

    def run(self):
        return 1


def with_attribute(value, **attributes):
    vars(value).update(attributes)
    return value


VALUES = {
    "x.held": lambda: Job(stream()),
    "x['a'][0]": lambda: {"a": [stream()]},
    "x": lambda: {(1, 2): [stream()]},
    "x[1]": lambda: [0, collections.OrderedDict({1: [stream()]})],
    "x['a']": lambda: collections.defaultdict(list, a=stream()),
    "x.source": lambda: with_attribute(io.BytesIO(), source=stream()),
    "x['b']": lambda: {"b": Job(stream()).run},
    "x[0]": lambda: [stream() for _ in range(100)],
    "x.args[0]": lambda: functools.partial(print, stream()),
    "x['c'].held": lambda: dict.fromkeys("cd", Job(stream())),
}


def advice(function, *args):
    with pytest.raises(TypeError) as caught:
        memoize(function)(*args)
    return str(caught.value), ast.literal_eval(re.search("`ignore=(.*?)`", str(caught.value))[1])


@pytest.mark.parametrize("path", VALUES)
def test_the_path_is_one_that_the_user_can_write_and_ignoring_it_works(path):
    def work(x):
        return 1

    message, ignore = advice(work, VALUES[path]())
    assert message.startswith(f"cannot key argument `{path}`:")
    assert memoize(work, ignore=ignore)(VALUES[path]()) == 1


def test_one_error_names_all_that_is_in_the_way():
    with socket.socket() as connection:

        class Source:
            lines = stream()

        def helper(fallback=stream()):  # noqa: B008
            return 1

        def work(job, default=stream()):  # noqa: B008
            return helper() + bool(connection) + bool(Source)

        _, ignore = advice(work, Job(stream()))
        assert set(ignore) == {
            "job.held",
            "default",
            "connection",
            "Source.lines",
            "helper.fallback",
        }
        assert memoize(work, ignore=ignore)(Job(stream())) == 3


def test_a_change_inside_a_pickled_state_is_named_by_its_object():
    import random

    draw = memoize(lambda sources: sources["a"].random())
    with pytest.warns(RuntimeWarning, match=r"`sources\['a'\]` changed\."):
        draw({"a": random.Random(0)})


def test_the_advice_for_an_open_database_comes_before_that_of_ignoring_it():
    advice = r"open it inside the function.*ignore='database'"
    with closing(sqlite3.connect(":memory:")) as database, pytest.raises(TypeError, match=advice):
        memoize(lambda database: 0)(database)
