"""`each=` under torchrun and on Dask, with a folder, Redis and S3 as the remote."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cluster.jobs import job
from tests.project.test_manual import blocks
from tests.servers import HOST, RedisServer, S3Server, or_skip
from tests.support import ROOT, run_python, write
from underlay_diskcache import Cache

RANK = """
    import os, sys, time
    from pathlib import Path

    import torch
    import embed
    from underlay_diskcache import Cache, set_default_cache
    from underlay_diskcache._memoize.each import batch

    compute = batch.compute

    def once_every_rank_has_a_batch(*arguments):
        Path(f"working-{number}-{os.environ['RANK']}").touch()
        deadline = time.monotonic() + 250
        while len(list(Path().glob(f"working-{number}-*"))) < int(os.environ["WORLD_SIZE"]):
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return compute(*arguments)

    if os.environ["LOCAL_RANK"] == "0" and os.environ["NODE"] == "first":
        from tools.bench.key_table import tiny
        os.rename(tiny.save("draft"), "model")
    while not os.path.exists("model"):
        time.sleep(0.05)

    batch.compute = once_every_rank_has_a_batch
    for number, remote in enumerate(sys.argv[1:]):
        set_default_cache(Cache(f"{os.environ['NODE']}-{number}", remote=remote))
        vectors = embed.main("model", "corpus.txt")
        texts = Path("corpus.txt").read_text().splitlines()
        loaded = (kind.from_pretrained("model") for kind in (embed.AutoModel, embed.AutoTokenizer))
        torch.testing.assert_close(vectors, embed.embed.__wrapped__(texts, *loaded))
"""

DASK = """
    import os, sys, time
    from pathlib import Path

    import numpy as np
    import settings
    from dask.distributed import Client, LocalCluster
    from underlay_diskcache import Cache, memoize

    @memoize(each="items", batch_size=10, ignore="fatal", inputs=False)
    def embed(items, fatal=None):
        if fatal in items and not Path("killed").exists():
            Path("killed").touch()
            os._exit(1)
        time.sleep(0.05)
        rows = np.outer(items, np.ones(4)) * settings.scale
        return {"rows": rows, "pids": [os.getpid()] * len(items)}

    if __name__ == "__main__":
        options = dict(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
        with LocalCluster(**options) as cluster, Client(cluster) as client, settings.patch(scale=3):
            for number, remote in enumerate(sys.argv[1:]):
                caller, other = (Cache(f"{name}-{number}", remote=remote) for name in "ab")
                on_dask = embed.with_options(executor=client.get_executor(), cache=caller)
                on_dask(range(30))
                result = on_dask(range(100), fatal=55 if remote == sys.argv[-1] else None)
                assert result["rows"][:, 0].tolist() == list(range(0, 300, 3))
                assert os.getpid() not in result["pids"] and len(set(result["pids"])) > 1
                assert caller.stats().misses == 100
                assert embed.with_options(cache=other).peek(range(100))["pids"] == result["pids"]
"""


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("servers")
    with or_skip(RedisServer, folder) as redis, or_skip(S3Server, folder) as s3:
        yield redis, s3


@pytest.fixture
def remotes(servers, tmp_path, monkeypatch):
    redis, s3 = servers
    for name, value in {**s3.environment, "UNDERLAY_CACHE_REMOTE_TIMEOUT": "120"}.items():
        monkeypatch.setenv(name, value)
    return [tmp_path / "shared", redis.url, f"s3://{s3.bucket}/each"]


def test_the_manuals_ranks_each_compute_a_share_and_all_get_the_whole(remotes, tmp_path):
    for library in ("torch", "transformers", "psutil"):
        pytest.importorskip(library)
    [script] = [b for b in blocks(ROOT / "docs" / "diskcache" / "embeddings.md") if b["title"]]
    write(tmp_path / script["title"], script["body"])
    write(tmp_path / "rank.py", RANK)
    words = ["a", "cat", "sat", "cats"]
    lines = [" ".join(words[n >> shift & 3] for shift in range(0, 10, 2)) for n in range(300)]
    write(tmp_path / "corpus.txt", "\n".join(lines))
    # The nodes meet in a file, because torch's TCP store listens on every interface.
    command = ["-m", "torch.distributed.run", "--nnodes=2", f"--local-addr={HOST}"]
    command += ["--rdzv-backend=c10d", f"--rdzv-endpoint={tmp_path / 'nodes'}", "--rdzv-id=each"]
    command += ["--rdzv-conf=store_type=file,keep_alive_interval=60"]
    env = {"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": 1, "OMP_NUM_THREADS": 1, "PYTHONPATH": ROOT}
    with ThreadPoolExecutor() as pool, contextlib.ExitStack() as stack:
        nodes = []
        for name, ranks in [("first", 2), ("second", 1)]:
            arguments = [*command, f"--nproc-per-node={ranks}", "rank.py", *remotes]
            nodes.append(
                stack.enter_context(job(*arguments, cwd=tmp_path, env=env | {"NODE": name}))
            )
        output = "".join(pool.map(lambda node: node.stdout.read(), nodes))
        assert [node.wait() for node in nodes] == [0, 0], output
    assert output.count("300 vectors") == 9 and "RuntimeWarning" not in output
    for number in range(len(remotes)):
        misses = [
            Cache(tmp_path / f"{name}-{number}").stats().misses for name in ("first", "second")
        ]
        assert sum(misses) == 300 and min(misses) > 0


def test_dask_computes_the_batches_and_outlives_a_worker_while_the_caller_stores(remotes, tmp_path):
    pytest.importorskip("distributed")
    settings = "import sys, underlay_config\nscale = 1\n"
    settings += "underlay_config.install_config_module(sys.modules[__name__])\n"
    write(tmp_path / "settings.py", settings)
    env = {"UNDERLAY_CACHE_DIR": tmp_path / "the workers'"}
    result = run_python(write(tmp_path / "program.py", DASK), *remotes, cwd=tmp_path, env=env)
    assert "RuntimeWarning" not in result.stderr
    assert (tmp_path / "killed").exists() and not (tmp_path / "the workers'").exists()
