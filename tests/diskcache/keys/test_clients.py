"""Results that come from clients."""

import pytest

from underlay_diskcache import memoize


def test_a_response_is_stored_only_once_it_has_been_read():
    httpx = pytest.importorskip("httpx")

    @memoize
    def get(read):
        response = httpx.Response(200, content=iter([b"a", b"b"]))
        return (response, response.read())[0] if read else response

    with pytest.warns(RuntimeWarning, match="has not been read whole"):
        assert get(False).read() == get(False).read() == b"ab"
    assert get(True).text == get(True).text == "ab" and get.explain(True).hit
