"""NumPy arrays of every type and layout, as the reference for property tests."""

import ml_dtypes
import numpy as np
from hypothesis import strategies as st

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOAT8 = [
    f"float8_{kind}"
    for kind in ("e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")
]
STANDARD = ["bool", *INTEGERS, "float16", "float32", "float64", "complex64", "complex128"]
REAL = [*STANDARD[:-2], "bfloat16", *FLOAT8]


def numpy_type(name):
    return np.dtype(getattr(ml_dtypes, name, name))


def random_values(rng, name, count):
    """Any bit pattern at all, so NaNs, infinities and subnormals too."""
    if name == "bool":
        return rng.random(count) < 0.5
    dtype = numpy_type(name)
    return rng.integers(0, 256, count * dtype.itemsize, np.uint8).view(dtype)


def slices(length):
    bound = st.none() | st.integers(-length - 2, length + 2)
    return st.builds(slice, bound, bound, st.sampled_from([None, 1, 2, 3, -1, -2, 2**62, -(2**70)]))


@st.composite
def arrays(draw, names=STANDARD, most=6000):
    """Transposed, stepped, reversed, broadcast, unaligned and byte-swapped, in any mixture."""
    name = draw(st.sampled_from(names))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    ndim = int(rng.choice([0, 1, 2, 3, 5], p=[0.05, 0.25, 0.4, 0.2, 0.1]))
    longest = int(most ** (1 / max(ndim, 1)))
    shape = [
        int(rng.choice([0, 1, rng.integers(2, longest + 1)], p=[0.03, 0.1, 0.87]))
        for _ in range(ndim)
    ]
    a = random_values(rng, name, int(np.prod(shape)))
    if name in STANDARD and rng.random() < 0.2:
        a = a.view(a.dtype.newbyteorder())
    if rng.random() < 0.2:
        a = np.frombuffer(bytearray(1) + a.tobytes(), np.uint8)[1:].view(a.dtype)
    a = a.reshape(shape)
    if rng.random() < 0.5:
        a = a[(*(slice(None, None, rng.choice([1, 1, 2, -1, -3])) for _ in shape), ...)]
    if rng.random() < 0.6:
        a = a.transpose(rng.permutation(ndim))
    if rng.random() < 0.15:
        a = np.moveaxis(np.broadcast_to(a, (3, *a.shape)), 0, rng.integers(ndim + 1))
    return a


def same(ours, theirs):
    """Equality that tells 1 from 1.0 and -0.0 from 0.0, and finds NaN equal to itself."""
    return repr(ours) == repr(theirs)


def native_bytes(a):
    return (a if a.dtype.isnative else a.byteswap()).tobytes()
