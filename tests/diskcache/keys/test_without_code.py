"""`code=False`: a call is keyed by its function's name, its arguments and `version` alone."""

import functools

import pytest

from tests.support import run_python, write
from underlay_diskcache import memoize

pytestmark = pytest.mark.filterwarnings("error")

PROGRAM = """
import functools
from underlay_diskcache import memoize

TOKENS = [0]

def retrying(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **dict(kwargs))
    return wrapper

class Model:
    def __init__(self, name):
        self.name = name

    def send(self, text):
        return text * {edit}

@memoize(code=False, version={version})
{decorator}
def ask(model, text, temperature={temperature}):
    TOKENS[0] += {edit}
    return model.send(text)

@memoize(code=False, each="texts")
def ask_all(model, texts):
    TOKENS[0] += {edit}
    return [model.send(text) for text in texts]

@memoize
def report():
    return ask(None, "text")
"""


@pytest.fixture
def program(load):
    given = {"edit": 1, "version": 1, "temperature": 0, "decorator": ""}
    return lambda **changes: load("paid", PROGRAM.format(**given | changes))


@pytest.mark.parametrize("edit", [{"edit": 2}, {"decorator": "@retrying"}], ids=str)
def test_no_edit_to_code_or_globals_changes_the_key(program, edit):
    first = program()
    assert (first.ask(first.Model("a"), "x"), first.ask_all(first.Model("a"), ["x"])) == (
        "x",
        ["x"],
    )
    edited = program(**edit)
    assert edited.ask(edited.Model("a"), text="x") == "x"
    assert edited.ask_all(edited.Model("a"), ["x"]) == ["x"]
    assert edited.TOKENS == [0]


def test_arguments_defaults_and_the_version_count(program):
    def key(module, name="a", text="x"):
        return module.ask.key(module.Model(name), text)

    keys = [key(program()), key(program(), name="b"), key(program(), text="y")]
    assert len({*keys, key(program(version=2)), key(program(temperature=1))}) == 5


def test_a_caller_sees_it_by_name_and_version_too(program):
    key = program().report.key()
    assert program(edit=2).report.key() == key
    assert key not in (program(version=2).report.key(), program(temperature=1).report.key())


def test_a_function_that_is_an_argument_counts_by_its_code():
    apply = memoize(lambda function: function(), code=False)
    assert (apply(lambda: 1), apply(lambda: 2)) == (1, 2)


def test_the_arguments_that_a_partial_holds_count():
    square, cube = (memoize(functools.partial(pow, exp=n), code=False) for n in (2, 3))
    assert (square(2), cube(2)) == (4, 8)


def test_two_scripts_functions_of_one_name_are_apart(tmp_path):
    script = "from underlay_diskcache import memoize\nprint(memoize(lambda: {}, code=False)())"
    env = {"UNDERLAY_CACHE_DIR": tmp_path / "cache"}
    for number in "12":
        done = run_python(write(tmp_path / f"job{number}.py", script.format(number)), env=env)
        assert done.stdout.strip() == number


def test_closures_of_one_factory_are_warned_of_until_a_version_tells_them_apart():
    def asker(model, version=None):
        return memoize(lambda text: f"{model}: {text}", code=False, version=version)

    asker("small"), asker("small")
    with pytest.warns(RuntimeWarning, match="each can get the other's results"):
        asker("large")
    assert [asker(model, version=model)("hi") for model in "ab"] == ["a: hi", "b: hi"]


def test_two_lambdas_are_warned_of():
    memoize(lambda: 1, code=False)
    with pytest.warns(RuntimeWarning, match="two different functions are named"):
        memoize(lambda: 2, code=False)
