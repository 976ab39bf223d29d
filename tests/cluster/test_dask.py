import itertools

import pytest

from tests.cluster.jobs import EXAMPLES, addresses, job
from tests.servers import HOST, PASSWORD, RedisServer, or_skip

pytest.importorskip("distributed")


def test_workers_share_one_remote_and_go_on_when_it_is_stopped(tmp_path):
    script, env = EXAMPLES / "dask" / "prepare.py", {"UNDERLAY_CACHE_REMOTE_TIMEOUT": 120}
    with (
        or_skip(RedisServer, tmp_path) as server,
        job(script, server.url, "--pause", cwd=tmp_path, env=env) as example,
    ):
        before = "".join(itertools.takewhile(lambda line: "Enter" not in line, example.stdout))
        assert "first pass: 1600000 tokens, 8 computed, 0 shared, 0 errors" in before
        assert "other workers: 1600000 tokens, 0 computed, 8 shared, 0 errors" in before
        assert "at home: 0 computed, 8 shared, 0 errors" in before
        assert addresses(example) == {HOST}
        server.stop()
        after, _ = example.communicate("\n")
    assert example.returncode == 0, after
    assert "more shards: 3200000 tokens, 8 computed, 0 shared, 2 errors" in after
    assert after.count("working locally") == 2  # once for each worker
    assert PASSWORD not in before + after
