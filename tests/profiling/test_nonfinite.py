import copy
import math
import pickle

import pytest

from underlay_profiling import NonFiniteError, find_nonfinite

torch = pytest.importorskip("torch")
nn = torch.nn


class Apply(nn.Module):
    def __init__(self, function, **children):
        super().__init__()
        self.function = function
        for name, child in children.items():
            self.add_module(name, child)

    def forward(self, *args, **kwargs):
        return self.function(*args, **kwargs)


def finding(model, *args, **kwargs):
    with pytest.raises(NonFiniteError) as caught, find_nonfinite(model):
        model(*args, **kwargs).sum().backward()
    error = caught.value
    return error.module, error.phase, error.nan, error.inf, str(error)


def leaf(*values):
    return torch.tensor(values, requires_grad=True)


def test_the_innermost_module_that_makes_a_bad_output_is_named_with_the_counts():
    model = nn.Sequential(nn.Identity(), nn.Sequential(Apply(torch.log), nn.Tanh()))
    assert finding(model, leaf(-1.0, -2.0, 0.0, 1.0)) == (
        "1.0", "forward", 2, 1,
        "the forward pass of '1.0' (Apply) made 2 NaN and 1 inf among 4 values from finite inputs",
    )  # fmt: skip


def test_a_parents_own_code_is_not_blamed_on_the_child_that_comes_next():
    child = nn.Tanh()
    model = nn.Sequential(Apply(lambda x: child(x.log()), child=child))
    assert finding(model, leaf(-1.0))[:2] == ("0", "forward")


def test_an_input_changed_in_place_is_judged_as_it_came():
    child = Apply(lambda x: x.log_())
    assert finding(nn.Sequential(child), torch.tensor([-1.0]))[0] == "0"
    parent = Apply(lambda x: child(x=x), child=child)
    assert finding(parent, torch.tensor([-1.0]))[0] == "child"


def test_outputs_inside_containers_are_checked():
    model = Apply(lambda x: {"ok": x, "more": (None, [x / 0])})
    assert finding(model, leaf(1.0))[:4] == ("Apply", "forward", 0, 1)


def test_a_bad_parameter_is_pointed_out():
    model = nn.Sequential(nn.Linear(2, 2))
    model[0].weight.data[0, 0] = math.nan
    assert "its 'weight' already holds 1 NaN and 0 inf among 4" in finding(model, leaf(1.0, 1.0))[4]


def test_a_bad_gradient_is_traced_to_its_module_and_operation():
    model = nn.Sequential(nn.Identity(), Apply(lambda x: (x * 2).sqrt()), nn.Tanh())
    *found, message = finding(model, leaf(0.0, 1.0))
    assert found == ["1", "backward", 0, 1]
    assert "SqrtBackward0" in message


def test_a_bad_gradient_of_a_weight_is_found_when_the_input_needs_none():
    weight = nn.Parameter(torch.zeros(3))
    model = nn.Sequential(Apply(lambda x: x + weight.sqrt()), nn.ReLU(inplace=True))
    assert finding(model, torch.ones(3))[:4] == ("0", "backward", 0, 3)


def test_a_parents_bad_gradient_is_followed_through_its_child():
    child = Apply(lambda x: x * 1)
    model = nn.Sequential(Apply(lambda x: child(x).sqrt(), child=child))
    assert finding(model, leaf(0.0))[:2] == ("0", "backward")


def test_a_bad_gradient_that_its_module_drops_again_is_no_finding():
    model, x = Apply(lambda x: x.relu().sqrt()), leaf(-1.0, 4.0)
    with find_nonfinite(model):
        model(x).sum().backward()
    assert x.grad.tolist() == [0, 0.25]


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
def test_bad_values_from_outside_blame_no_module(bad):
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    with find_nonfinite(model):
        model(leaf(bad, 0.0)).sum().backward()
        assert not model[0](input=leaf(bad, 0.0)).isfinite().any()
        (model(leaf(1.0, 0.0)) * bad).sum().backward()
    assert not model[0].weight.grad.isfinite().any()


def test_an_attention_mask_neither_raises_nor_hides_a_nan():
    add = Apply(lambda scores, mask: scores + mask)
    model = Apply(lambda scores, mask: add(scores, mask=mask).softmax(-1), add=add)
    with find_nonfinite(model):
        model(leaf(1.0, 2.0), torch.tensor([0, -math.inf])).sum().backward()
    found = finding(model, leaf(1.0, 2.0), mask=torch.full((2,), -math.inf))
    assert found[:3] == ("Apply", "forward", 2)


def test_sparse_lazy_integer_and_complex_tensors_pass():
    model = nn.Sequential(nn.Embedding(4, 2, sparse=True), nn.LazyLinear(2), Apply(torch.fft.fft))
    with find_nonfinite(model):
        model(torch.tensor([1, 1])).abs().sum().backward()
    assert model[0].weight.grad.is_sparse


def test_nothing_is_checked_or_left_behind_after_the_block():
    model = nn.Sequential(Apply(torch.sqrt))
    with find_nonfinite(model):
        output = model(x := leaf(0.0))
        twins = copy.deepcopy(model), pickle.loads(pickle.dumps(model))
        assert all(twin(leaf(-1.0)).isnan() for twin in twins)
    output.backward()
    assert x.grad.isinf()
    assert model(leaf(-1.0)).isnan()
    assert not any(module._forward_pre_hooks for module in model.modules())
    assert not (
        nn.modules.module._global_forward_hooks or nn.modules.module._global_forward_pre_hooks
    )


def test_the_error_can_be_sent_from_a_worker():
    error = pickle.loads(pickle.dumps(NonFiniteError("text", "fc", "forward", 1, 2)))
    assert (str(error), error.module, error.inf) == ("text", "fc", 2)


def test_only_a_module_is_accepted():
    with pytest.raises(TypeError, match=r"find_nonfinite\(\) takes a torch.nn.Module, got dict"):
        find_nonfinite({})


def test_the_error_has_the_step_the_inputs_and_summaries():
    class Log(nn.Linear):
        def forward(self, x, *, extra):
            return x.log_() + extra["shift"]

    model = Log(2, 2)
    optimizers = [torch.optim.SGD([each], 0.1) for each in model.parameters()]
    with pytest.raises(NonFiniteError) as caught, find_nonfinite(model):
        for step in range(5):
            for _ in range(2):
                model(torch.tensor([2.5 - step, 4]), extra={"shift": torch.ones(1), "by": object()})
            for optimizer in optimizers:
                optimizer.step()
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.step, error.inputs[0].tolist()) == (3, [-0.5, 4])  # as before `log_`
    assert error.kwargs == {"extra": {"shift": torch.ones(1), "by": "<object>"}}
    assert list(error.summaries) == ["input 0", "input extra", "weight", "bias"]
    assert error.summaries["input 0"].endswith("from -0.5 to 4, mean 1.75")
    assert f"At step 3:\n  input 0: {error.summaries['input 0']}" in error.__notes__[0]


def test_a_backward_error_has_the_inputs_of_its_forward_call_and_counts_calls_as_steps():
    class Root(nn.Module):
        def forward(self, x):
            return x.sqrt()

    model = nn.Sequential(Root())
    with pytest.raises(NonFiniteError) as caught, find_nonfinite(model):
        for value in 2.0, 1.0, 0.0:
            model(torch.tensor([value], requires_grad=True)).backward()
    error = caught.value
    assert (error.phase, error.step, error.inputs[0].tolist()) == ("backward", 2, [0])


def test_a_torch_without_the_private_numbers_is_refused(monkeypatch):
    monkeypatch.delattr(torch.autograd, "_get_sequence_nr")
    with pytest.raises(RuntimeError, match="cannot follow autograd on torch"):
        find_nonfinite(nn.Linear(1, 1))
