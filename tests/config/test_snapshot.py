import asyncio
import multiprocessing
import pickle
import types
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import pytest

from tests.support import run_code, run_python, write
from underlay_config import Context, ContextVar, install_config_module, snapshot


def test_a_snapshot_carries_overrides_to_a_thread_and_leaves_none_behind(config, level):
    def read():
        return config.unroll, config.triton.cudagraphs, level.value

    config.unroll = 8
    with config.patch({"triton.cudagraphs": True}), Context(LEVEL=2):
        taken = snapshot()
    config.unroll = 9
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(taken.wrap(read)).result() == (8, True, 2)
        assert pool.submit(read).result() == (9, False, 0)
    with ThreadPoolExecutor(1, initializer=taken.apply) as pool:
        assert pool.submit(read).result() == (8, True, 2)
    assert read() == (9, False, 0)


def test_wrap_takes_coroutines_generators_and_classes(config):
    class Reader:
        def __init__(self):
            self.seen = config.unroll

    async def coroutine():
        return config.unroll

    def generator():
        yield config.unroll

    with config.patch(unroll=8):
        wrap = snapshot().wrap
    assert [asyncio.run(wrap(coroutine)()), *wrap(generator)(), wrap(Reader)().seen] == [8, 8, 8]
    assert wrap(generator).__wrapped__ is generator and wrap(generator).__name__ == "generator"


@pytest.mark.parametrize("library", [pickle, cloudpickle])
def test_a_new_process_imports_what_a_snapshot_needs(make, monkeypatch, tmp_path, library):
    monkeypatch.setenv("LIB_A", "2")
    config = make("a = 1\nb = [1]\nclass E(enum.Enum):\n  X = 1\nc = None", "env_prefix='LIB'")
    monkeypatch.delenv("LIB_A")
    with config.patch(b=[2], c=config.E.X):
        (tmp_path / "sent").write_bytes(library.dumps(snapshot()))
        expected = config.get_hash().hex()
    code = f"""
        import pickle
        with pickle.load(open("sent", "rb")):
            import {config.__name__} as config
            print(config.get_hash().hex(), end=" ")
        print(config.a)
    """
    assert run_code(code, cwd=tmp_path).stdout == f"{expected} 1\n"


def test_cloudpickle_sends_decorated_functions_and_knobs_of_a_script(config, tmp_path):
    home = """
        import cloudpickle, sample
        from underlay_config import Context, ContextVar, snapshot
        DEBUG = ContextVar("SCRIPT_DEBUG", 0)

        @sample.patch(unroll=8)
        @Context(SCRIPT_DEBUG=2)
        def read():
            yield sample.unroll, sample.triton.cudagraphs, DEBUG.value

        sample.triton.cudagraphs = True
        cloudpickle.dump(snapshot().wrap(read), open("sent", "wb"))
    """
    run_code(home, cwd=tmp_path)
    away = "import pickle; print(*pickle.load(open('sent', 'rb'))())"
    assert run_code(away, cwd=tmp_path).stdout == "(8, True, 2)\n"


def test_a_knob_can_be_declared_after_a_snapshot_brought_it():
    ContextVar("LATE", 0).value = 3
    code = f"""
        import pickle, underlay_config
        with pickle.loads({pickle.dumps(snapshot())}):
            late = underlay_config.ContextVar("LATE", 0)
            print(late.value, end=" ")
        print(late.value)
    """
    assert run_code(code).stdout == "3 0\n"


def test_a_module_that_the_worker_lacks_is_a_warning_and_a_changed_one_an_error(config, tmp_path):
    module = types.ModuleType("only_at_home")
    module.a = 1
    install_config_module(module)
    module.a = config.unroll = 2
    code = (
        f"import pickle; taken = pickle.loads({pickle.dumps(snapshot())}); print(1); taken.apply()"
    )
    assert "only_at_home.a is not applied" in run_code(code, cwd=tmp_path).stderr
    source = tmp_path / "sample.py"
    source.write_text(source.read_text().replace("unroll", "unrolled"))
    result = run_code(code, cwd=tmp_path, check=False)
    assert result.stdout == "1\n" and "sample has no option 'unroll'" in result.stderr


SCRIPT = """
import multiprocessing, sys
import sample
from underlay_config import Context, ContextVar, snapshot

DEBUG = ContextVar("SCRIPT_DEBUG", 0)

def read(_=None):
    return [sample.unroll, sample.triton.tuning.rounds, DEBUG.value]

class Data:
    def __len__(self): return 2
    def __getitem__(self, index): return read()

def pools(taken):
    for method in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context(method).Pool(1) as pool:
            assert pool.map(taken.wrap(read), [0, 1]) == [[8, 3, 2]] * 2
            assert pool.apply(read)[1:] == [1, 0]

def forked(_):
    with Context(SCRIPT_DEBUG=2), sample.patch({"triton.tuning.rounds": 3}):
        pool = multiprocessing.get_context("fork").Pool(1)
    sample.reset()
    with pool:
        assert pool.apply(read) == [8, 3, 2]
        assert pool.apply(snapshot().wrap(read)) == read() == [4, 1, 0]

def loader(taken):
    from torch.utils.data import DataLoader
    batches = DataLoader(Data(), batch_size=None, num_workers=1, multiprocessing_context="spawn",
                         worker_init_fn=taken.apply)
    assert list(batches) == [[8, 3, 2]] * 2

if __name__ == "__main__":
    sample.unroll = 8
    with sample.patch({"triton.tuning.rounds": 3}), Context(SCRIPT_DEBUG=2):
        taken = snapshot()
    globals()[sys.argv[1]](taken)
    print("agreed")
"""


def test_pools_of_every_start_method_see_a_snapshot(config, tmp_path):
    assert run_python(write(tmp_path / "main.py", SCRIPT), "pools").stdout == "agreed\n"


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_snapshot_sets_aside_ended_overrides_that_a_fork_inherited(config, tmp_path):
    assert run_python(write(tmp_path / "main.py", SCRIPT), "forked").stdout == "agreed\n"


def test_a_worker_keeps_its_own_environment_and_its_own_assignments(make, tmp_path):
    config = make("a = 1\nb = 1", "env_prefix='LIB'")
    with config.patch(a=2):
        pass
    code = f"""
        import pickle, {config.__name__} as config
        config.b = 6
        with config.patch(a=2), pickle.loads({pickle.dumps(snapshot())}):
            print(config.a, config.b)
    """
    assert run_code(code, cwd=tmp_path, env={"LIB_A": "5"}).stdout == "5 6\n"


def test_spawned_dataloader_workers_see_a_snapshot(config, tmp_path):
    pytest.importorskip("torch")
    assert run_python(write(tmp_path / "main.py", SCRIPT), "loader").stdout == "agreed\n"
