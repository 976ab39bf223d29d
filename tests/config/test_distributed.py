import json
import sys

import pytest

from tests.support import run_python, write
from underlay_config import assert_same_config

JOB = """
import datetime, json, multiprocessing, sys, types
import torch.distributed as dist
import sample
from underlay_config import Context, ContextVar, assert_same_config, install_config_module

DEBUG = ContextVar("JOB_DEBUG", 0)

def outcome(*settings, **options):
    try:
        assert_same_config(*settings, **options)
    except AssertionError as error:
        return str(error).split("\\n  ")[1:]

def work(rank):
    dist.init_process_group("gloo", "file://" + sys.argv[1], rank=rank, world_size=4,
                            timeout=datetime.timedelta(seconds=200))
    sample.verbose = rank == 0
    sample.tags = set("abcdefgh")
    seen = {"same": outcome()}
    with sample.patch(unroll=8 if rank == 3 else 4), Context(JOB_DEBUG=rank % 2):
        seen["different"] = outcome()
        seen["section"] = outcome(sample.triton)
        seen["pair"] = outcome(sample, group=dist.new_group([1, 3]))
    if rank < 2:
        extra = types.ModuleType("extra")
        vars(extra).update({"a": 1, "b": 1} if rank else {"a": 1})
        install_config_module(extra)
    seen["partial"] = outcome()
    dist.barrier()
    dist.destroy_process_group()
    return seen

if __name__ == "__main__":
    with multiprocessing.get_context("fork").Pool(4) as pool:
        print(json.dumps(pool.map(work, range(4), chunksize=1)))
"""


def test_every_rank_of_a_gloo_group_is_told_the_option_and_ranks_that_differ(config, tmp_path):
    pytest.importorskip("torch")
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    result = run_python(write(tmp_path / "job.py", JOB), tmp_path / "store", env=loopback)
    ranks = json.loads(result.stdout.splitlines()[-1])
    pair = ["sample.unroll is 4 on rank 1; 8 on rank 3"]
    assert [seen.pop("pair") for seen in ranks] == [None, pair, None, pair]
    assert ranks == 4 * [
        {
            "same": None,
            "different": [
                "JOB_DEBUG is 0 on ranks 0, 2; 1 on ranks 1, 3",
                "sample.unroll is 8 on rank 3; 4 on ranks 0-2",
            ],
            "section": None,
            "partial": ["extra.b is not declared on rank 0; 1 on rank 1"],
        }
    ]


def test_one_process_passes_but_a_job_with_no_group_yet_does_not(config, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "1")
    assert_same_config(config)
    monkeypatch.setenv("WORLD_SIZE", "4")
    with pytest.raises(RuntimeError, match="init_process_group"):
        assert_same_config(config)


def test_a_group_in_place_of_a_module_is_refused():
    with pytest.raises(TypeError, match="group="):
        assert_same_config(object())
