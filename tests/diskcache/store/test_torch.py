import pytest

from underlay_diskcache import StoreError
from underlay_diskcache._runtime.errors import AutogradError

from .support import ARRAY, LARGE, as_stranger, forge, plant, round_trip

torch = pytest.importorskip("torch")


def assert_same(back, tensor):
    assert (type(back), back.requires_grad) == (type(tensor), tensor.requires_grad)
    torch.testing.assert_close(back, tensor, rtol=0, atol=0)


@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (5,), (2, 3)])
@pytest.mark.parametrize(
    "dtype", ["bool", "uint8", "uint16", "int64", "float16", "bfloat16", "complex64", "float8_e5m2"]
)
def test_tensors_come_back_to_anyone_aligned(cache, dtype, shape):
    tensor = (torch.rand(shape) * 9).to(getattr(torch, dtype))
    for back in (round_trip(cache, tensor), as_stranger(cache)["value"]):
        assert_same(back, tensor)
        assert back.data_ptr() % 64 == 0


def test_a_large_tensor_can_be_changed_without_harm_and_outlives_its_entry(cache):
    tensor = torch.rand(LARGE // 4)
    changed, kept = round_trip(cache, tensor).zero_(), cache["value"]
    assert_same(cache["value"], tensor)
    cache.clear()
    assert_same(kept, tensor)
    assert not changed.any()


def test_layouts_and_lazy_views_keep_their_values(cache):
    image = torch.rand(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    numbers = torch.rand(3, dtype=torch.complex64)
    tensors = [
        image,
        torch.rand(3, 4).T,
        torch.rand(3).expand(9, 3),
        numbers.conj(),
        numbers.conj().imag,
    ]
    backs = round_trip(cache, tensors)
    for back, tensor in zip(backs, tensors, strict=True):
        assert_same(back, tensor)
    assert [back.stride() for back in backs[:3]] == [tensor.stride() for tensor in tensors[:3]]


def test_a_small_slice_of_a_huge_tensor_stores_the_slice(cache):
    base = torch.rand(2000, 1000)
    for view in [base[1500], base[:, 7], torch.nn.Parameter(base[3]), base[4].as_subclass(Tagged)]:
        assert_same(round_trip(cache, view), view)
        assert cache.stats().size < 12_000


def test_a_tensor_and_its_array_still_share_memory(cache):
    tensor = torch.zeros(4, 4)
    whole, column, array = round_trip(cache, [tensor, tensor[:, 1], tensor.numpy()])
    whole[2, 1] = 5
    assert column[2] == array[2, 1] == 5


def tied_model():
    model = torch.nn.Sequential(
        torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4), torch.nn.Linear(4, 4)
    )
    model[2].weight = model[0].weight
    return model


def test_a_module_comes_back_tied_and_trains(cache):
    model, batch = tied_model().eval(), torch.rand(3, 4)
    back = round_trip(cache, model)
    assert_same(back(batch), model(batch))
    assert (back[2].weight is back[0].weight, back.training) == (True, False)
    back(batch).sum().backward()
    torch.optim.SGD(back.parameters(), lr=1).step()
    assert not torch.equal(back[2].bias, model[2].bias)
    assert_same(cache["value"][2].bias, model[2].bias)


def test_a_state_dict_and_a_size_come_back_to_anyone(cache):
    state = tied_model().state_dict()
    cache["value"] = (
        state,
        torch.Size([2, 3]),
        torch.nn.Parameter(torch.ones(2), requires_grad=False),
    )
    back, size, parameter = as_stranger(cache)["value"]
    assert (type(back), list(back), back._metadata) == (type(state), list(state), state._metadata)
    assert back["0.weight"].data_ptr() == back["2.weight"].data_ptr()
    assert (type(size), size) == (torch.Size, (2, 3))
    assert_same(parameter, torch.nn.Parameter(torch.ones(2), requires_grad=False))


class Tagged(torch.Tensor):
    pass


class Frozen(torch.nn.Parameter):
    pass


@pytest.mark.parametrize(
    "make", [torch.clone, lambda t: t.as_subclass(Tagged), torch.nn.Parameter, Frozen], ids=range(4)
)
def test_class_attributes_and_gradient_are_kept(cache, make):
    tensor = make(torch.rand(3))
    assert_same(round_trip(cache, tensor), tensor)
    tensor.note = {"scale": torch.ones(1)}
    tensor.grad = torch.rand(3)
    back = round_trip(cache, tensor)
    assert_same(back, tensor)
    assert (back.is_leaf, back.note) == (True, {"scale": 1})
    assert torch.equal(back.grad, tensor.grad)


@pytest.mark.filterwarnings("ignore")
def test_tensors_that_are_more_than_strided_bytes_come_back(cache):
    from torch.testing._internal.two_tensor import TwoTensor

    dense = torch.eye(3)
    for tensor in [
        dense.to_sparse(),
        dense.to_sparse_csr(),
        torch.quantize_per_tensor(dense, 0.1, 0, torch.qint8),
        torch.empty(3, device="meta"),
        TwoTensor(dense, dense + 1),
        torch.nn.UninitializedParameter(),
        torch.nested.nested_tensor([dense[0], dense[1, :2]]),
    ]:
        back = round_trip(cache, tensor)
        assert (type(back), repr(back)) == (type(tensor), repr(tensor))


def test_a_tensor_in_an_autograd_graph_is_refused_wherever_it_is(cache):
    result = torch.ones(2, requires_grad=True) * 2
    with pytest.raises(AutogradError, match=r"torch\.no_grad\(\)"):
        cache["value"] = {"deep": [result]}
    assert "value" not in cache


def test_a_tensor_whose_memory_was_freed_is_refused(cache):
    tensor = torch.ones(100_000)
    tensor.untyped_storage().resize_(0)
    with pytest.raises(StoreError, match="freed"):
        cache["value"] = tensor


def test_the_default_device_does_not_move_a_hit(cache):
    cache["value"] = [torch.ones(2), torch.ones(0)]
    with torch.device("meta"):
        assert [tensor.device.type for tensor in cache["value"]] == ["cpu", "cpu"]


def planted_tensor(cache, dtype="float32", strides=(4,), offset=0, **options):
    table = [["torch", dtype, [2], strides, offset, options]]
    plant(cache, "value", forge("value", ARRAY, table=table, data=bytes(16)))
    return cache.get("value")


def test_a_tensor_is_sent_to_its_device_or_is_a_miss(cache):
    assert planted_tensor(cache, device="meta").device.type == "meta"
    assert planted_tensor(cache, device="cuda:99") is None


def test_a_planted_tensor_is_safe_to_use_or_a_miss(cache):
    assert planted_tensor(cache, offset=1).data_ptr() % 4 == 0
    assert planted_tensor(cache, dtype="qint8", strides=[1]) is None
    assert planted_tensor(cache, strides=[-4], offset=4) is None
    assert planted_tensor(cache, strides=[3]) is None


@pytest.mark.gpu
def test_a_gpu_tensor_returns_to_its_device(cache):
    tensor = torch.rand(1000, 1000, device="cuda")
    for value in (tensor, tensor[:, 3], torch.nn.Parameter(tensor)):
        assert_same(round_trip(cache, value), value)


def test_a_hugging_face_model_and_its_output_come_back(cache):
    transformers = pytest.importorskip("transformers")
    sizes = {"n_embd": 8, "n_layer": 1, "n_head": 2, "vocab_size": 20}
    config = transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)
    model = transformers.GPT2LMHeadModel(config).eval()
    batch = transformers.BatchEncoding({"input_ids": torch.tensor([[1, 2, 3]])})
    with torch.no_grad():
        back_model, back_batch = round_trip(cache, (model, batch))
        output = model(**batch, output_hidden_states=True)
        back = round_trip(cache, output)
        assert_same(back_model(**back_batch).logits, output.logits)
    assert (type(back), list(back)) == (type(output), list(output))
    assert back.logits is back["logits"]
    assert_same(back.hidden_states[-1], output.hidden_states[-1])
    assert_same(back.past_key_values.layers[0].keys, output.past_key_values.layers[0].keys)
