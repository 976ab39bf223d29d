"""A tensor goes from the cache to NumPy and Arrow at one address."""

import numpy as np
import pytest

from underlay import Cache, view


def test_a_cached_tensor_reaches_numpy_and_arrow_at_one_address(tmp_path):
    torch = pytest.importorskip("torch")
    cache = Cache(tmp_path)
    stored = torch.arange(4096 * 384, dtype=torch.float32).reshape(4096, 384)
    cache["vectors"] = stored
    hit = cache["vectors"]
    array, column = view(hit).numpy(), view(hit).arrow()
    assert hit.data_ptr() == array.ctypes.data == column.buffers()[-1].address != stored.data_ptr()
    del hit
    cache.clear()
    assert np.array_equal(array, stored.numpy())
    assert torch.equal(view(column).torch(allow_readonly=True), stored)


def test_a_view_is_keyed_by_its_values(tmp_path):
    @Cache(tmp_path).memoize
    def mean(values):
        return values.stats().mean

    array = np.array([1.0, 3.0])
    assert mean(view(array)) == 2
    assert mean.explain(view(np.array([1.0, 0.0, 3.0]))[::2]).hit
    array[0] = 5
    assert mean(view(array)) == 4
