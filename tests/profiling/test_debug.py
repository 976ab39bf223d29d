import asyncio
import collections
import dataclasses
import functools
import inspect
import re

import numpy as np
import pytest

from underlay_profiling import fdebug, first_param, print_first_param


def printed(capsys):
    return re.sub(r"test_\w+\.<locals>\.", "", capsys.readouterr().out).splitlines()


def test_every_argument_is_printed_by_name(capsys):
    @fdebug
    def f(a, /, b, *rest, c=3, **more):
        return a + b

    assert f(1, 2, "x", "y", d=None) == 3
    assert printed(capsys) == ["f(a=1, b=2, rest[0]='x', rest[1]='y', c=3, d=None)", "f -> 3"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"exclude": "token"}, ["f(rest[0]=1, key=2)", "f -> 5"]),
        ({"exclude": ["token", "rest", "key"]}, ["f()", "f -> 5"]),
        ({"print_input": False}, ["f(...)", "f -> 5"]),
        ({"print_output": False, "exclude": ["more"]}, ["f(token='s', rest[0]=1)"]),
    ],
)
def test_options_leave_things_out(capsys, options, expected):
    @fdebug(**options)
    def f(token, *rest, **more):
        return 5

    f("s", 1, key=2)
    assert printed(capsys) == expected


def test_excluding_a_misspelt_parameter_is_refused():
    with pytest.raises(ValueError, match=r"cannot exclude tokn.*are token"):
        fdebug(exclude=["tokn"])(lambda token: None)


def test_options_given_by_position_are_refused():
    with pytest.raises(TypeError, match="options are keywords"):
        fdebug(["self"])


def test_an_exception_is_printed_and_passed_on_and_calls_are_indented(capsys):
    @fdebug
    def down(n):
        return down(n - 1) if n else 1 / n

    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            down(1)
        assert printed(capsys) == [
            "down(n=1)",
            "  down(n=0)",
            "  down raised ZeroDivisionError: division by zero",
            "down raised ZeroDivisionError: division by zero",
        ]


def test_a_wrong_call_raises_the_functions_own_error_and_keeps_secrets(capsys):
    @fdebug(exclude="token")
    def f(token, a, b):
        pass

    with pytest.raises(TypeError, match=r"f\(\) missing 1 required"):
        f("secret", 1)
    assert printed(capsys)[0] == "f(a=1)"


def test_a_coroutine_is_printed_with_its_awaited_result(capsys):
    @fdebug
    async def double(x):
        await asyncio.sleep(0)
        return 2 * x

    async def both():
        return await asyncio.gather(double(1), double(2))

    assert inspect.iscoroutinefunction(double)
    assert asyncio.run(both()) == [2, 4]
    assert printed(capsys) == ["double(x=1)", "double(x=2)", "double -> 2", "double -> 4"]


def test_methods_partials_and_builtins_work(capsys):
    class Half:
        @fdebug
        def __init__(self, n):
            self.n = n

        def __repr__(self):
            return f"Half({self.n})"

        @fdebug
        @classmethod
        def make(cls):
            return cls(1)

    assert Half.make().n == 1
    assert printed(capsys)[-1] == "Half.make -> Half(1)"
    assert fdebug(functools.partial(max, 3))(4) == 4
    assert printed(capsys) == ["max(args[0]=4)", "max -> 4"]


def test_the_signature_is_kept():
    def f(a: int, b=2):
        """Doc."""

    wrapped = fdebug(f)
    assert (wrapped.__wrapped__, wrapped.__doc__) == (f, "Doc.")
    assert inspect.signature(wrapped) == inspect.signature(f)


def test_arrays_are_summarised_wherever_they_are(capsys):
    @dataclasses.dataclass
    class Batch:
        x: object

    big = np.zeros((3, 100), "float32")
    loop = collections.OrderedDict(x=big)
    loop["self"] = loop
    pair = collections.namedtuple("Pair", "a b")([big], {"b": Batch(big)})
    fdebug(lambda *values: None)(np.arange(3), pair, loop, list(range(10**5)))
    line = printed(capsys)[0]
    short = "ndarray(float32, shape=(3, 100), device=cpu)"
    assert "ndarray(int64, shape=(3,), device=cpu, values=[0, 1, 2])" in line
    assert f"Pair(a=[{short}], b={{'b': Batch(x={short})}})" in line
    assert len(line) < 1000


def test_tensors_show_values_only_when_few(capsys):
    torch = pytest.importorskip("torch")
    show = fdebug(lambda x: None, print_output=False)
    show(torch.tensor([0.1, 2], requires_grad=True))
    show(torch.zeros(4, 4, dtype=torch.bfloat16))
    show(torch.zeros(2, device="meta"))
    show(torch.eye(2).to_sparse())
    assert [line.partition("x=")[2][:-1] for line in printed(capsys)] == [
        "Tensor(float32, shape=(2,), device=cpu, requires_grad, values=[0.1, 2])",
        "Tensor(bfloat16, shape=(4, 4), device=cpu)",
        "Tensor(float32, shape=(2,), device=meta)",
        "Tensor(float32, shape=(2, 2), device=cpu)",
    ]


def test_the_first_parameter_is_returned_and_printed(capsys):
    torch = pytest.importorskip("torch")
    model = torch.nn.Sequential(torch.nn.ReLU(), torch.nn.Linear(3, 3))
    torch.nn.init.constant_(model[1].weight, 0.5)
    assert first_param(model) is model[1].weight
    print_first_param(model)
    print_first_param(model.to("meta"))
    print_first_param(torch.nn.LazyLinear(3))
    values = f"[{'0.5, ' * 8}...]"
    assert printed(capsys) == [
        f"1.weight: Parameter(float32, shape=(3, 3), device=cpu, requires_grad) = {values}",
        "1.weight: Parameter(float32, shape=(3, 3), device=meta, requires_grad)",
        "weight: UninitializedParameter(float32, device=cpu)",
    ]
    with pytest.raises(ValueError, match="ReLU has no parameters"):
        first_param(model[0])
    with pytest.raises(TypeError, match="got dict"):
        first_param({})


def test_fdebug_takes_its_function_by_keyword(capsys):
    assert fdebug(func=abs, print_input=False)(-2) == 2
    assert capsys.readouterr().out == "abs(...)\nabs -> 2\n"
    with pytest.raises(TypeError, match="both"):
        fdebug(abs, func=abs)
