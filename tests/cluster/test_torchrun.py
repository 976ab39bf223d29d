"""The torchrun example, as two nodes of two ranks that have their own caches and share a folder."""

import contextlib
import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cluster.jobs import EXAMPLES, addresses, job
from tests.servers import HOST
from underlay_diskcache import Cache
from underlay_profiling import load_report

pytest.importorskip("torch")
pytest.importorskip("psutil")


def launch(folder, *options, second_node=()):
    """Each node's exit status, and all that they printed."""
    # Nodes and ranks meet in files, because torch's TCP store listens on every interface.
    command = ["-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=2"]
    command += ["--rdzv-backend=c10d", f"--rdzv-endpoint={folder / 'nodes'}", "--rdzv-id=test"]
    command += ["--rdzv-conf=store_type=file,keep_alive_interval=60", f"--local-addr={HOST}"]
    command += [EXAMPLES / "torchrun" / "train.py", f"--init-method={(folder / 'ranks').as_uri()}"]
    common = {
        "GLOO_SOCKET_IFNAME": next(n for _, n in socket.if_nameindex() if n.startswith("lo")),
        "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": 1,
        "OMP_NUM_THREADS": 1,
        "UNDERLAY_CACHE_REMOTE": folder / "shared",
        "UNDERLAY_CACHE_REMOTE_TIMEOUT": 120,
    }
    with ThreadPoolExecutor() as pool, contextlib.ExitStack() as stack:
        nodes = []
        for name, extra in [("first", {}), ("second", dict(second_node))]:
            env = {**common, "UNDERLAY_CACHE_DIR": folder / name, **extra}
            nodes.append(stack.enter_context(job(*command, *options, cwd=folder, env=env)))
        outputs = [pool.submit(node.stdout.read) for node in nodes]
        while not all(output.done() for output in outputs):
            assert set().union(*map(addresses, nodes)) <= {HOST}
            time.sleep(0.5)
        return [node.wait() for node in nodes], "".join(output.result() for output in outputs)


def test_data_is_prepared_once_and_the_slow_rank_is_named(tmp_path):
    statuses, output = launch(tmp_path, "--slow-rank=2")
    assert statuses == [0, 0], output
    assert output.count("preparing the data") == 1
    assert float(re.search(r"^loss (.*)", output, re.MULTILINE)[1]) < 1
    assert re.findall(r"^rank (\d) loses time in '(.*?)'", output, re.MULTILINE) == [("2", "load")]

    stats = [Cache(tmp_path / name).stats() for name in ("first", "second")]
    assert sorted((node.misses, node.hits) for node in stats) == [(0, 2), (1, 1)]
    loads = [row for row in load_report(tmp_path / "profile").rows() if row["name"] == "load"]
    assert [(row["rank"], row["count"]) for row in loads] == [(rank, 20) for rank in range(4)]


def test_a_node_with_another_setting_stops_the_job_before_any_work(tmp_path):
    statuses, output = launch(tmp_path, second_node={"TRAIN_LEARNING_RATE": 0.25})
    assert 0 not in statuses, output
    line = re.search(r"settings\.learning_rate.*", output)[0]
    assert "0.1" in line and "0.25" in line
    assert re.search(r"ranks 0\D+1", line) and re.search(r"ranks 2\D+3", line)
    assert "preparing the data" not in output
