import functools
import io
import pickle
import types

import pytest

from underlay_patching import PatchError, check, patch, patch_function

torch = pytest.importorskip("torch")
nn = torch.nn


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.act = nn.PReLU()

    def forward(self, x):
        return self.act(x)


class Negate(nn.Module):
    def forward(self, input):
        return -input


def doubled(self, x):
    return 2 * self.act(x)


def breaking(self, x):
    torch._dynamo.graph_break()
    return self.act(x)


X = torch.tensor([-4.0, 4.0])


def test_tensor_defaults_are_compared_exactly():
    def taking(default):
        return lambda a=default: 0

    assert check(taking(torch.ones(2)), taking(torch.ones(2)))
    for other in torch.ones(2) + 1e-7, torch.ones(1), torch.ones(2).double(), 1, None:
        assert not check(taking(torch.ones(2)), taking(other))


def test_typed_tensor_aliases_equal_tensor():
    def old(ids: torch.LongTensor | None, mask: "torch.BoolTensor"): ...
    def new(ids: "torch.Tensor | None", mask: torch.FloatTensor): ...

    assert check(old, new, annotations=True)


@pytest.mark.filterwarnings("ignore:.*cannot reach the original in torch.jit")
def test_a_builtin_needs_force_and_examples_can_vouch_for_it():
    def relu(input):
        return input.clamp(min=0)

    before = torch.relu
    with pytest.raises(PatchError, match="no signature"):
        patch(torch, "relu", relu)
    with patch(torch, "relu", relu, force=True, examples=[((X,), {})]):
        assert torch.relu is relu
    with patch(torch.Tensor, "neg", lambda self: "patched", force=True) as handle:
        assert X.neg() == "patched" and handle.original(X).tolist() == [4, -4]
    assert torch.relu is before and "neg" not in vars(torch.Tensor)


def test_examples_hold_tensors_within_tolerance_from_one_random_state():
    target = types.SimpleNamespace(f=lambda x: x + torch.rand(2))
    state, examples = torch.get_rng_state(), [((X,), {})]
    patch(target, "f", lambda x: x + torch.rand(2) + 1e-6, examples=examples).undo()
    with pytest.raises(PatchError, match=r"by up to 0\.01"):
        patch(target, "f", lambda x: x + torch.rand(2) + 1e-2, examples=examples)
    assert X.tolist() == [-4, 4] and torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_a_child_module_is_replaced_by_a_module_or_a_function(order):
    block = Block()
    act, before = block.act, dict(vars(block))
    handles = [patch(block, "act", Negate())]
    assert block(X).tolist() == [4, -4] and list(block.children()) == [handles[0].replacement]
    handles.append(patch(block, "act", lambda input: 10 * handles[1].original(input)))
    assert block(X).tolist() == [40, -40]
    handles[order[0]].undo()
    assert block(X).tolist() == ([-10, 40] if order[0] == 0 else [4, -4])
    handles[order[1]].undo()
    assert vars(block) == before and list(block.children()) == [act]


def test_a_module_is_checked_by_its_forward_and_can_stand_for_a_function():
    target = types.SimpleNamespace(f=lambda input: input)
    with pytest.raises(PatchError, match="Block object: refused"):
        patch(target, "f", Block())
    patch(target, "f", Negate())
    assert target.f(X).tolist() == [4, -4]


def test_an_item_of_a_sequential_takes_only_a_module():
    model = nn.Sequential(nn.ReLU())
    with pytest.raises(PatchError, match=r"pass an nn\.Module"):
        patch(model, "0", lambda input: input)
    with patch(model, "0", Negate()):
        assert model(X).tolist() == [4, -4]
    assert model(X).tolist() == [0, 4]


def test_a_model_with_its_own_forward_patched_is_saved_whole():
    block, file = Block(), io.BytesIO()
    with patch(block, "forward", doubled):
        torch.save(block, file)
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    assert (loaded(X).tolist(), block(X).tolist()) == ([-2, 8], [-1, 4])


def test_compile_unwraps_a_compiled_function_and_the_result_pickles():
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    compiled = torch.compile(doubled, backend=lambda *_: pytest.fail("the inner compiler ran"))
    options = {"backend": backend, "fullgraph": True}
    with patch(Block, "forward", compiled, compile=options) as handle:
        assert Block()(X).tolist() == [-2, 8] and len(graphs) == 1
        assert handle.replacement is doubled
        assert pickle.loads(pickle.dumps(Block.forward)) is Block.forward


def test_a_wrapper_round_a_compiled_function_is_not_unwrapped():
    inner = torch.compile(doubled, backend="eager")
    outer = functools.wraps(inner)(lambda self, x: inner(self, x) + 1)
    with patch(Block, "forward", outer, compile={"backend": "eager"}):
        assert Block()(X).tolist() == [-1, 9]


def test_a_graph_break_shows_under_fullgraph():
    options = {"backend": "eager", "fullgraph": True}
    with pytest.raises(PatchError, match="replacement raises"):
        patch(Block, "forward", breaking, compile=options, examples=[((Block(), X), {})])
    assert patch_function(Block, "forward", breaking, fullgraph=True)
    with pytest.raises(torch._dynamo.exc.Unsupported):
        Block()(X)


def test_a_compiled_model_follows_a_patch_that_calls_its_original():
    model = torch.compile(Block(), backend="eager", fullgraph=True)
    with patch(Block, "forward", lambda self, x: handle.original(self, x) + 1) as handle:
        assert model(X).tolist() == [0, 5]
    assert model(X).tolist() == [-1, 4]


def test_a_child_is_not_patched_where_torch_keeps_children_in_an_unknown_way():
    class Moved(Block):
        def children(self):
            return iter([Negate()])

    block = Moved()
    del vars(block)["_modules"]
    with pytest.raises(PatchError, match="in a new way"):
        patch(block, "act", Negate())
