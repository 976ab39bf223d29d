import numpy as np
import pyarrow as pa
import pytest

from underlay_bufferview import summarize, texam


def test_a_summary_has_the_facts_and_the_stats_on_one_line():
    summary = summarize(np.array([[0, 2, np.nan], [np.inf, -np.inf, 4]], "f4"))
    assert (summary.shape, summary.dtype, summary.device) == ((2, 3), "float32", "cpu")
    assert (summary.requires_grad, summary.count, summary.mean) == (False, 3, 2)
    assert (
        str(summary) == "float32[2, 3] cpu min=0 max=4 mean=2 std=1.633 zeros=1 nan=1 +inf=1 -inf=1"
    )


@pytest.mark.parametrize(
    ("source", "text"),
    [
        (np.zeros((0, 2), "i1"), "int8[0, 2] cpu"),
        (np.array(np.nan), "float64[] cpu nan=1"),
        (np.array([3 + 4j]), "complex128[1] cpu abs: min=5 max=5 mean=5 std=0"),
        (np.ma.array([[1, 9]], mask=[0, 1]), "int64[1, 2] cpu min=1 max=1 mean=1 std=0"),
        (np.array([b"a"]), "fixed_size_binary[1][1] cpu (no statistics)"),
    ],
)
def test_unusual_arrays_are_summarized(source, text):
    assert str(summarize(source)) == text


def test_texam_walks_containers_and_survives_anything_in_them(capsys):
    batch = {
        "x": [np.ones(1, "i1"), {"name": "a"}],
        "ids": list(range(99)),
        "nulls": pa.array([1, None]),
    }
    batch["self"] = batch["x"][1]["loop"] = [batch["x"][1]]
    texam(batch, "batch")
    texam(b"")
    lines = capsys.readouterr().out.splitlines()
    assert lines[:2] == [
        "batch['x'][0]: int8[1] cpu min=1 max=1 mean=1 std=0",
        "batch['x'][1]['name']: 'a'",
    ]
    assert lines[3] == "batch['ids']: [0, 1, 2, 3, 4, 5, ...]"
    assert "nulls (1 of them)" in lines[4] and lines[-1] == "uint8[0] cpu" and len(lines) == 8


def test_texam_shows_a_models_weights_gradients_and_buffers(capsys):
    torch = pytest.importorskip("torch")
    model = torch.nn.Sequential(torch.nn.Linear(2, 1), torch.nn.PReLU())
    model[0].bias.requires_grad_(False)
    model.register_buffer("seen", torch.tensor(7))
    texam(model)
    assert [line.partition(":")[0] for line in capsys.readouterr().out.splitlines()] == [
        "0.weight", "0.bias", "1.weight", "seen",
    ]  # fmt: skip
    model[0](torch.tensor([3, torch.inf])).backward()
    texam({"net": model}, "state")
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == f"state['net'].0.weight: {summarize(model[0].weight)}"
    assert (
        lines[1] == "state['net'].0.weight.grad: float32[1, 2] cpu min=3 max=3 mean=3 std=0 +inf=1"
    )
    assert lines[4] == "state['net'].1.weight.grad: None" and len(lines) == 6
