import pytest

from underlay_bufferview import _core


@pytest.fixture(params=_core.kernel_variants())
def variant(request):
    """Runs a test once for each kernel variant that this CPU has."""
    _core.use_kernel_variant(request.param)
    yield request.param
    _core.use_kernel_variant(_core.kernel_variants()[-1])
