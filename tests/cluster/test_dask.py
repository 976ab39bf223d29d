import itertools
import re

import pytest

from tests.cluster.jobs import EXAMPLES, addresses, job
from tests.servers import HOST, PASSWORD, RedisServer, or_skip
from tests.support import run_code, write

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
    # Each of the two workers has two threads, which may both be asking when it first fails.
    assert re.search("more shards: 3200000 tokens, 8 computed, 0 shared, [2-4] errors", after)
    assert after.count("working locally") == 2  # once for each worker
    assert PASSWORD not in before + after


def test_a_function_with_no_source_file_has_its_key_on_a_worker_under_settings_and_patches(
    tmp_path,
):
    write(
        tmp_path / "settings.py",
        """
        import sys
        from underlay_config import install_config_module
        width = 30
        install_config_module(sys.modules[__name__])
        """,
    )
    program = """
        import textwrap
        import settings
        from dask.distributed import Client, LocalCluster
        from underlay_config import snapshot
        from underlay_diskcache import Cache
        from underlay_patching import PatchSet

        cache, STOP_WORDS = Cache("cache", remote="shared"), {"a", "an", "the"}

        class Cleaner:
            def __call__(self, text):
                return " ".join(word for word in text.split() if word not in STOP_WORDS)

        @cache.memoize
        def lines(text, clean=Cleaner()):
            return textwrap.wrap(clean(textwrap.dedent(text)), settings.width)

        def task(function, config, patches):
            with config, patches:
                text = "the quick brown fox"
                return function.key(text), function.explain(text).hit, function(text)

        none, loud = PatchSet("none"), PatchSet("loud")
        loud.add("textwrap", "dedent", lambda text: text.upper())
        usual = snapshot()
        with settings.patch(width=9):
            narrow = snapshot()

        options = dict(n_workers=1, host="127.0.0.1", dashboard_address=None)
        with LocalCluster(**options) as cluster, Client(cluster) as client:
            keys = set()
            for config, patches in [(usual, none), (narrow, none), (usual, loud)]:
                key, hit, result = client.submit(task, lines, config, patches).result()
                assert not hit
                assert task(lines, config, patches) == (key, True, result), result
                keys.add(key)
                print(result)
        assert len(keys) == 3
    """
    assert run_code(program, cwd=tmp_path).stdout.splitlines() == [
        "['quick brown fox']",
        "['quick', 'brown fox']",
        "['THE QUICK BROWN FOX']",
    ]
