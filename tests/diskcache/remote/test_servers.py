"""The servers that these tests start."""

import pytest

from tests.servers import HOST


@pytest.mark.parametrize("kind", ["redis", "s3"])
def test_every_port_and_peer_is_on_loopback(kind, request):
    psutil = pytest.importorskip("psutil")
    server = request.getfixturevalue(f"{kind}_server")
    connections = psutil.Process(server.process.pid).net_connections("inet")
    assert {end.ip for each in connections for end in (each.laddr, each.raddr) if end} == {HOST}
