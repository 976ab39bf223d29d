"""Tensors and models in calls. The key table has what changes their keys."""

import tracemalloc

import pytest

from underlay_diskcache import freeze, memoize
from underlay_profiling import ProfileSession, instrument

torch = pytest.importorskip("torch")


@memoize
def takes(value):
    return None


@memoize
def forward(model, x):
    return {"output": model(x)}


def test_a_result_in_an_autograd_graph_is_returned_uncached_with_one_warning(cache):
    model, x = torch.nn.Linear(2, 1), torch.ones(2)
    with pytest.warns(RuntimeWarning, match=r"torch\.no_grad\(\)") as caught:
        assert forward(model, x)["output"].grad_fn and forward(model, x)["output"].grad_fn
    assert (len(caught), len(cache)) == (1, 0)
    with torch.no_grad():
        forward(model, x)
        assert forward.explain(model, x).hit
    assert forward.explain(model, x).reasons == ["grad mode changed"]


def test_a_weight_that_is_handed_back_is_never_a_copy():
    model, weight_of = torch.nn.Linear(2, 1), memoize(lambda model: model.weight)
    with pytest.warns(RuntimeWarning, match="requires grad"):
        assert weight_of(model) is weight_of(model) is model.weight


def test_rows_in_an_autograd_graph_keep_their_gradient(cache):
    weight = torch.ones(2, requires_grad=True)
    scale = memoize(lambda items: torch.tensor(items)[:, None] * weight, each="items", batch_size=1)
    with pytest.warns(RuntimeWarning, match="no_grad"):
        scale([1.0, 2.0, 1.0]).sum().backward()
    assert (weight.grad.tolist(), len(cache)) == ([4, 4], 0)


@pytest.mark.parametrize("dtype", ["bfloat16", "bool", "int64", "complex64"])
def test_rows_of_tensors_come_back_as_one_tensor(dtype):
    def outer(items):
        return torch.outer(torch.arange(3), items).T.to(getattr(torch, dtype))

    cached, items = memoize(outer, each="items", batch_size=2), torch.tensor([3, 0, 2, 3])
    for found in (cached(items), cached(items)):
        torch.testing.assert_close(found, outer(items), rtol=0, atol=0)
    assert cached.cache_info().misses == 3


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "make",
    [
        lambda n: torch.tensor([n]).to(torch.float8_e4m3fn),
        lambda n: torch.tensor([n]).expand(3),
        lambda n: torch.tensor([[0.0, n]]).to_sparse(),
        lambda n: torch.quantize_per_tensor(torch.tensor([1.0]), n / 8, 0, torch.qint8),
        lambda n: torch.nested.nested_tensor([torch.ones(n)], layout=torch.jagged),
        lambda n: torch.Generator().manual_seed(n),
        lambda n: torch.Size([n]),
        lambda n: [torch.float16, torch.bfloat16][n - 1],
        lambda n: torch.device(["cpu", "meta"][n - 1]),
        lambda n: [torch.relu, torch.tanh][n - 1],
        lambda n: [torch.nn.functional.gelu, torch.nn.functional.elu][n - 1],
        lambda n: [torch.nn.functional.max_pool1d, torch.nn.functional.max_pool2d][n - 1],
        lambda n: [torch.ops.aten.add, torch.ops.aten.mul][n - 1],
        lambda n: torch.nn.LazyLinear(n),
        lambda n: torch.optim.SGD([torch.nn.Parameter(torch.ones(1))], lr=n),
        lambda n: torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.ones(n))),
        lambda n: torch.compile(lambda x: x + n, backend="eager"),
        lambda n: torch.compile(torch.nn.Softmax(n), backend="eager"),
        lambda n: torch.autocast("cpu", dtype=[torch.float16, torch.bfloat16][n - 1])(abs),
    ],
)
def test_torch_objects_agree_when_equal_and_only_then(make):
    assert takes.key(make(1)) == takes.key(make(1)) != takes.key(make(2))


def test_a_gradient_counts():
    weight = torch.ones(1, requires_grad=True)
    takes(weight)
    weight.sum().backward()
    assert takes.explain(weight).reasons == ["`value.grad` changed"]


def test_a_tensor_whose_storage_was_freed_is_refused():
    tensor = torch.ones(1000)
    tensor.untyped_storage().resize_(4)
    with pytest.raises(TypeError, match="argument `value`"):
        takes(tensor)


def test_large_arrays_are_keyed_with_no_copy():
    array = torch.zeros(4096, 4096).numpy()
    takes.key(array[:1])
    tracemalloc.start()
    takes.key(array), takes.key(array.T)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < array.nbytes / 4


def test_profiling_a_model_leaves_its_key_alone():
    model = torch.nn.Sequential(torch.nn.ReLU())
    before = takes.key(model)
    with ProfileSession(quiet=True), instrument(model):
        assert takes.key(model) == before


def test_explain_names_the_weight_of_a_hugging_face_model(tmp_path):
    transformers = pytest.importorskip("transformers")
    from tools.bench.key_table import tiny

    @memoize(each="texts")
    @torch.no_grad()
    def embed(model, tokenizer, texts):
        return model(**tokenizer(texts, padding=True, return_tensors="pt")).pooler_output

    model = transformers.AutoModel.from_pretrained(tiny.save(str(tmp_path)))
    tokenizer = freeze(transformers.AutoTokenizer.from_pretrained(tmp_path))
    embed(model, tokenizer, ["a cat"])
    texts = ["cats sat", "a cat"]
    torch.testing.assert_close(
        embed(model, tokenizer, texts), embed.__wrapped__(model, tokenizer, texts)
    )
    assert embed.cache_info().misses == 2
    model.encoder.layer[3].output.dense.weight.data.add_(1)
    reasons = embed.explain(model, tokenizer, texts).reasons
    assert reasons == ["`model.encoder.layer.3.output.dense.weight` changed"]


@pytest.mark.gpu
def test_a_gpu_tensor_is_keyed_by_its_values_and_its_rows_return_to_it():
    tensor = torch.arange(8_000_000.0, device="cuda")
    assert takes.key(tensor) == takes.key(tensor.clone()) != takes.key(tensor.cpu())
    rows = memoize(lambda items: torch.tensor(items, device="cuda"), each="items")
    assert rows([1, 2]).is_cuda and rows([2, 1]).tolist() == [2, 1]


def test_an_autograd_function_has_one_key_however_many_came_before():
    def define():
        class Double(torch.autograd.Function):
            @staticmethod
            def forward(context, x):
                return x * 2

        return Double

    assert takes.key(define()) == takes.key(define())


def test_the_limits_of_a_type_are_keyed():
    half, same, single = (torch.finfo(dtype) for dtype in (torch.half, torch.half, torch.float))
    assert takes.key(half) == takes.key(same) != takes.key(single)


def test_each_takes_the_batches_of_a_data_loader():
    sums = memoize(lambda batches: [int(batch.sum()) for batch in batches], each="batches")
    assert sums(torch.utils.data.DataLoader(range(4), batch_size=2)) == [1, 5]


CUSTOM_OP = """
import torch
from underlay_diskcache import memoize

SCALE = 2

@torch.library.custom_op("underlay_tests::scale", mutates_args=())
def scale(x: torch.Tensor) -> torch.Tensor:
    return x * SCALE + {offset}

@scale.register_fake
def _(x):
    return torch.empty_like(x)

scale.register_autograd(lambda context, gradient: gradient * {slope})
held = torch.ops.underlay_tests.scale.default

@memoize
def run(x):
    {statement}
"""


@pytest.mark.parametrize(
    "statement",
    [
        "return scale(x)",
        "return held(x)",
        "return torch.ops.underlay_tests.scale(x)",
        "return torch.ops.underlay_tests.scale.default(x)",
        "import torch; return torch.ops.underlay_tests.scale(x)",
    ],
)
def test_the_functions_of_a_custom_operator_count(load, statement):
    def program(offset=0, slope=2):
        return load("operators", CUSTOM_OP.format(offset=offset, slope=slope, statement=statement))

    x, first = torch.ones(1), program()
    assert first.run(x) == 2
    first.SCALE = 3
    assert first.run(x) == 3
    again = program()
    del torch.ops.underlay_tests.scale  # As torch does when it collects the earlier definition.
    assert again.run.explain(x).hit
    assert not program(slope=3).run.explain(x).hit
    last = program(offset=10)
    assert last.run(x) == 12
    last.scale.register_kernel("cpu", lambda x: -x)
    assert last.run(x) == -1


@pytest.mark.parametrize("register", ["register_hook", "register_post_accumulate_grad_hook"])
def test_a_gradient_hook_counts_until_it_is_removed(register):
    def hooked(factor):
        weight = torch.ones(1, requires_grad=True)
        return weight, getattr(weight, register)(lambda tensor: tensor * factor)

    weight, handle = hooked(2)
    assert takes.key(weight) == takes.key(hooked(2)[0]) != takes.key(hooked(3)[0])
    handle.remove()
    assert takes.key(weight) == takes.key(torch.ones(1, requires_grad=True))


@pytest.mark.parametrize(
    "base",
    [torch.overrides.TorchFunctionMode, torch.utils._python_dispatch.TorchDispatchMode],
    ids=["function", "dispatch"],
)
def test_a_mode_that_intercepts_operations_counts_with_its_state(base):
    class Scaled(base):
        def __init__(self, factor):
            super().__init__()
            self.factor = factor

        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            return result * self.factor if "relu" in function.__name__ else result

        __torch_dispatch__ = __torch_function__

    @memoize
    def activate(x):
        return torch.relu(x)

    x = torch.ones(1)
    assert activate(x) == 1
    for factor in 2, 3, 2:
        with Scaled(factor):
            assert activate(x) == factor
    with torch.device("cpu"):
        assert activate(x) == 1
    assert activate.cache_info().misses == 3
