"""Calls that meet autograd, a trace, the compiler or a GPU."""

import dataclasses
import warnings

import pytest

from underlay_diskcache import freeze, memoize

torch = pytest.importorskip("torch")


@dataclasses.dataclass
class Found:
    content: object


@pytest.fixture
def strict():
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        yield


@pytest.mark.parametrize("options", [{}, {"ignore": "layer"}])
def test_a_parameter_inside_any_object_keeps_its_gradient(options):
    find, layer = memoize(lambda layer: Found(layer.weight), **options), torch.nn.Linear(1, 1)
    with pytest.warns(RuntimeWarning, match="requires grad"):
        assert find(layer).content is find(layer).content is layer.weight


def test_a_model_that_was_passed_in_comes_back_as_itself(strict):
    model = torch.nn.Sequential(torch.nn.Linear(1, 2), torch.nn.Linear(2, 1))
    head = memoize(lambda model: torch.nn.Sequential(model[1], torch.nn.ReLU()))
    assert head(model)[0] is head(model)[0] is model[1]
    assert head.cache_info().hits == 1


def test_a_part_of_a_frozen_or_ignored_model_is_not_copied():
    model = torch.nn.Sequential(torch.nn.Linear(1, 1))
    for options, given in ({"ignore": "model"}, model), ({}, freeze(model)):
        first = memoize(lambda model: model[0], **options)
        with pytest.warns(RuntimeWarning, match="requires grad"):
            assert first(given) is first(given) is model[0]


def test_a_model_and_its_optimizer_that_the_call_made_are_stored_together(strict):
    @memoize
    def make():
        model = torch.nn.Linear(1, 1)
        return model, torch.optim.SGD(model.parameters(), lr=0.1)

    make()
    model, optimizer = make()
    assert optimizer.param_groups[0]["params"][0] is model.weight
    assert make.cache_info().hits == 1


@pytest.mark.parametrize("register", ["register_hook", "register_post_accumulate_grad_hook"])
def test_a_result_with_a_gradient_hook_is_not_stored(register):
    @memoize
    def make(register):
        model = torch.nn.Linear(1, 1)
        getattr(model.weight, register)(print)
        return model

    with pytest.warns(RuntimeWarning, match="gradient hook"):
        make(register)
    assert not make.explain(register).hit


@pytest.mark.parametrize("grad_mode", [True, False])
def test_an_argument_inside_a_graph_is_not_keyed_by_its_value(grad_mode):
    slope = memoize(lambda pair: torch.autograd.grad(*pair)[0].item())
    x = torch.tensor(1.0, requires_grad=True)
    pairs = [(x**2, x), (x**3, x)]
    with torch.set_grad_enabled(grad_mode), pytest.warns(RuntimeWarning, match="autograd graph"):
        assert [slope(pair) for pair in pairs] == [2, 3]


def test_the_advice_for_an_argument_inside_a_graph_works(strict):
    total, y = memoize(lambda y: y.sum().item()), torch.ones(2, requires_grad=True) * 2
    total(y.detach()), total(y.detach())
    with torch.no_grad():
        total(y), total(y)
    assert total.cache_info().hits == 2


def forward_mode(f, x):
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(torch.ones(2), x)
        return torch.autograd.forward_ad.unpack_dual(f(dual)).tangent


def exported(f, x):
    class Model(torch.nn.Module):
        def forward(self, x):
            return f(x)

    return torch.export.export(Model(), (torch.ones(2),), strict=False).module()(x)


def made_fx(f, x):
    from torch.fx.experimental.proxy_tensor import make_fx

    return make_fx(lambda x: f(x))(torch.ones(2))(x)


TRANSFORMS = {
    "forward mode": forward_mode,
    "jit": lambda f, x: torch.jit.trace(lambda x: f(x), torch.ones(2), check_trace=False)(x),
    "fx": lambda f, x: torch.fx.symbolic_trace(lambda x: f(x))(x),
    "make_fx": made_fx,
    "export": exported,
    "vmap": lambda f, x: torch.func.vmap(f)(x),
    "jvp": lambda f, x: torch.func.jvp(f, (torch.ones(2),), (x,))[1],
    "grad": lambda f, x: torch.func.grad(lambda y: (f(y) * x).sum())(torch.ones(2)),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_trace_or_a_transform_sees_the_function_run(name):
    double = memoize(lambda x: x * 2)
    double(torch.ones(2))
    with pytest.warns(RuntimeWarning, match="must see it run"):
        assert TRANSFORMS[name](double, torch.tensor([3.0, 4.0])).tolist() == [6, 8]
    assert double.explain(torch.ones(2)).hit


def test_jax_sees_the_function_run_too():
    jax = pytest.importorskip("jax")
    square = memoize(lambda tree: tree["x"] ** 2)
    with pytest.warns(RuntimeWarning, match="must see it run"):
        assert jax.grad(square)({"x": 3.0}) == {"x": 6}


@memoize
def table(size):
    return torch.arange(float(size))


@memoize
def scale(number):
    return number * 2


@memoize
def rows(size):
    yield torch.ones(size)


def test_compiled_code_calls_the_cache_outside_its_graph(strict):
    @torch.compile(backend="eager")
    def step(x, number):
        return (x + table(2)) * scale(number) + sum(rows(2))

    for number in [1, *range(1, 11)]:  # Past the limit of recompiles, where frames run untraced.
        assert step(torch.ones(2), number).tolist() == [2 * number + 1, 4 * number + 1]
    assert (table.cache_info().misses, table.cache_info().hits) == (1, 10)
    assert torch.compile(table, backend="eager")(2).tolist() == [0, 1]


def test_a_graph_that_must_stay_whole_takes_in_the_plain_function(strict):
    step = torch.compile(lambda x: x + table(2), backend="eager", fullgraph=True)
    assert (step(torch.ones(2)).tolist(), table.cache_info().entries) == ([1, 2], 0)


def test_the_calls_own_gpu_is_stored_with_no_number_and_any_other_with_its_own(monkeypatch):
    from underlay_diskcache._libraries.torch import entries
    from underlay_diskcache._runtime.scope import Scope, current_scope

    def in_call(current, given, work, device):
        monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
        monkeypatch.setattr(torch.cuda, "is_initialized", lambda: current is not None)
        monkeypatch.setattr(torch.cuda, "current_device", lambda: current)
        scope = Scope()
        scope.device = entries.home_device(given)
        token = current_scope.set(scope)
        try:
            return work(device)
        finally:
            current_scope.reset(token)

    assert in_call(0, [], entries.stored_device, "cuda:0") == "cuda"
    assert in_call(0, ["cuda:2"], entries.stored_device, "cuda:2") == "cuda"
    assert in_call(None, [], entries.stored_device, "cuda:1") == "cuda:1"
    assert in_call(3, [], entries.loaded_device, "cuda") == "cuda:3"
    assert in_call(0, [torch.device("cuda:3")], entries.loaded_device, "cuda") == "cuda:3"
    assert in_call(3, [], entries.loaded_device, "cuda:1") == "cuda:1"


@pytest.mark.gpu
def test_a_result_comes_back_on_the_callers_gpu():
    double, ones = memoize(lambda x: x * 2), memoize(lambda: torch.ones(1, device="cuda"))
    for index in range(torch.cuda.device_count()):
        assert double(torch.ones(1, device=index)).device.index == index
        with torch.cuda.device(index):
            assert ones().device.index == index
    assert double.cache_info().misses == ones.cache_info().misses == 1
