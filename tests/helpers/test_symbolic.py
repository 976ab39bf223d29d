"""Each integer helper gives, for a symbol, an expression that has the value it gives for ints."""

import numpy as np
import pytest

import underlay_helpers as h

ANY_SIGN = {
    "ceildiv": lambda n: h.ceildiv(n, 6),
    "ceildiv by a negative": lambda n: h.ceildiv(n, -6),
    "ceildiv by the symbol": lambda n: h.ceildiv(20, n),
    "ceildiv of two symbols": lambda n: h.ceildiv(n * n + 1, n),
    "round_up": lambda n: h.round_up(n, 6),
    "round_up to the symbol": lambda n: h.round_up(20, n),
    "round_down": lambda n: h.round_down(n, -6),
    "round_down to the symbol": lambda n: h.round_down(20, n),
    "lo32": lambda n: h.data64(n * 2**20 + 3)[1],
    "hi32": lambda n: h.data64(n * 2**31)[0],
    "getbits": lambda n: h.getbits(n, 1, 2),
    "polyN": lambda n: h.polyN(n, [1, 2, 3]),
    "prod": lambda n: h.prod([n, 2, n]),
    "make_tuple": lambda n: h.make_tuple(n, 2)[1],
}
KNOWN_SIGN = {
    "cdiv": lambda n: h.cdiv(n, 6),
    "cdiv of a negative": lambda n: h.cdiv(-n, 6),
    "cdiv by the symbol": lambda n: h.cdiv(-20, n),
    "cmod": lambda n: h.cmod(-n, 6),
    "strides_for_shape": lambda n: h.strides_for_shape((2, 3, n))[0],
}


def of_tinygrad(value, positive):
    n = pytest.importorskip("tinygrad").Variable("n", 1 if positive else -100, 100)
    return n, lambda result: result.sym_infer({"n": value})


def of_sympy(value, positive):
    n = pytest.importorskip("sympy").Symbol("n", integer=True, positive=positive or None)
    return n, lambda result: result.subs(n, value)


def of_torch(value, positive):
    shapes = pytest.importorskip("torch.fx.experimental.symbolic_shapes")
    from torch._dynamo.source import ConstantSource

    env = shapes.ShapeEnv()
    create = env.create_symbol if positive else env.create_unspecified_symbol
    symbol = create(11, ConstantSource("n"), shapes.DimDynamic.DYNAMIC)
    return env.create_symintnode(symbol, hint=11), lambda out: out.node.expr.subs(symbol, value)


@pytest.mark.parametrize("symbol", [of_tinygrad, of_sympy, of_torch])
@pytest.mark.parametrize("name", [*ANY_SIGN, *KNOWN_SIGN])
def test_the_expression_has_the_value_of_the_plain_call(name, symbol):
    function = (ANY_SIGN | KNOWN_SIGN)[name]
    values = [(6, True), (7, True), *([(7, False), (-7, False), (-6, False)] * (name in ANY_SIGN))]
    for value, positive in values:
        n, evaluate = symbol(value, positive)
        assert evaluate(function(n)) == function(value), value


@pytest.mark.parametrize("symbol", [of_tinygrad, of_sympy])
def test_what_depends_on_an_unknown_sign_or_range_is_an_error(symbol):
    n, _ = symbol(7, False)
    for function in lambda: h.cdiv(n, 6), lambda: h.i2u(4, n):
        with pytest.raises((TypeError, ValueError)):
            function()


@pytest.mark.parametrize("symbol", [of_tinygrad, of_torch])
def test_i2u_stays_symbolic_where_the_value_fits(symbol):
    n, evaluate = symbol(-7, False)
    assert evaluate(h.i2u(16, n)) == 65529


def test_a_rounded_symbol_is_a_size_for_tinygrad():
    tinygrad = pytest.importorskip("tinygrad")
    rounded = h.round_up(tinygrad.Variable("n", 1, 20), 6)
    [size] = tinygrad.Tensor.empty(24, device="PYTHON").shrink(((0, rounded),)).shape
    assert (size.sym_infer({"n": 7}), size.vmax) == (12, 24)


@pytest.mark.parametrize("symbol", [of_sympy, of_torch])
def test_a_symbol_is_rounded_by_numpys_integers(symbol):
    n, evaluate = symbol(7, True)
    assert evaluate(h.ceildiv(n, np.int64(6))) == 2
    assert evaluate(h.round_up(n, np.uint8(6))) == 12
    assert evaluate(h.round_down(n, np.int64(6))) == 6
