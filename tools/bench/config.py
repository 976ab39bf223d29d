"""underlay-config beside PyTorch's config modules, tinygrad, Hydra, tyro and a plain module."""

import functools
import importlib
import os
import statistics
import subprocess
import sys
import tempfile
import types
from pathlib import Path

from tinygrad import helpers as tinygrad

import underlay_config

from .harness import Row, race

TORCH = "torch.utils._config_module"
OURS = "underlay_config"
PLAIN = None

OPTIONS = """
untouched = 4
unroll = 4
fuse = False
class triton:
    untouched = 4
    unroll = 4
"""


@functools.cache
def config(library, size=100):
    """A module with `size` more options, from a real file, as PyTorch reads its source."""
    name = f"bench_{str(library).replace('.', '_')}_{size}"
    source = OPTIONS + "".join(f"option_{index} = {index}\n" for index in range(size))
    checked = 'Option("fp32", choices=("fp32", "bf16"))' if library == OURS else '"fp32"'
    source = f"from underlay_config import Option\nprecision = {checked}\n{source}"
    if library:
        source += f"import sys, {library}\n{library}.install_config_module(sys.modules[__name__])\n"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, f"{name}.py").write_text(source)
        sys.path.insert(0, folder)
        try:
            return importlib.import_module(name)
        finally:
            sys.path.remove(folder)


def each(statement, *, repeat=1, **subjects):
    """Seconds for `statement` with each subject for `{}`. Repeats dilute the loop's cost."""
    programs = ["\n".join([statement.format(name)] * repeat) for name in subjects]
    return [seconds / repeat for seconds in race(*programs, namespace=subjects, rounds=9)]


def bench_reads():
    ours, torch, plain = config(OURS), config(TORCH), config(PLAIN)
    changes = {"unroll": 8, "triton.unroll": 8}
    with ours.patch(changes), torch.patch(changes):
        for path, value, work in [
            ("untouched", 4, "read an option"),
            ("triton.untouched", 4, "read an option in a section"),
            ("unroll", 8, "read a patched option"),
            ("triton.unroll", 8, "read a patched option in a section"),
        ]:
            assert eval(f"ours.{path}") == eval(f"torch.{path}") == value
            mine, theirs, floor = each(f"{{}}.{path}", repeat=20, a=ours, b=torch, c=plain)
            yield Row(work, "PyTorch config", mine, theirs, goal=10)
            yield Row(work, "plain module attribute", mine, floor, goal=1 / 2)


def bench_patches():
    ours, torch = config(OURS), config(TORCH)
    for module in (ours, torch):
        with module.patch(unroll=8, fuse=True, precision="bf16"):
            assert (module.unroll, module.fuse, module.precision) == (8, True, "bf16")
        revert = module._make_closure_patcher(unroll=8)()
        assert module.unroll == 8
        revert()
        assert (module.unroll, module.fuse, module.precision) == (4, False, "fp32")
    for work, arguments in [
        ("make, enter and leave a patch", "unroll=8"),
        ("make, enter and leave a patch of 3 options", "unroll=8, fuse=True, precision='bf16'"),
    ]:
        times = each(f"with {{}}.patch({arguments}): pass", a=ours, b=torch)
        yield Row(work, "PyTorch config", *times, goal=10)
    times = each("with {}: pass", a=ours.patch(unroll=8), b=torch.patch(unroll=8))
    yield Row("enter and leave a patch made earlier", "PyTorch config", *times, goal=10)

    def nested():
        with ours.patch(fuse=True), torch.patch(fuse=True):
            return each("with {}.patch(unroll=8): pass", a=ours, b=torch)

    yield Row("make, enter and leave a patch inside another", "PyTorch config", *nested(), goal=10)
    with ours.patch(fuse=True), torch.patch(fuse=True):  # This function is a generator.
        times = each("with {}.patch(unroll=8): pass", a=ours, b=torch)
    yield Row("the same, inside one that a generator holds", "PyTorch config", *times, goal=10)
    mine, theirs = (module._make_closure_patcher(unroll=8) for module in (ours, torch))
    yield Row(
        "closure patcher: change and revert", "PyTorch config", *each("{}()()", a=mine, b=theirs)
    )


def bench_hashes():
    few, many, torch = config(OURS, 10), config(OURS, 5000), config(TORCH)
    for module in (few, many, torch):
        before = module.get_hash()
        with module.patch(unroll=8):
            assert module.get_hash() != before
        assert module.get_hash() == before
    times = each("{}.get_hash()", a=many, b=few)
    yield Row("unchanged hash of 5,000 options", "ours, of 10 options", *times, goal=1 / 1.2)
    times = each("{}.get_hash()", a=config(OURS), b=torch)
    yield Row("unchanged hash of 100 options", "PyTorch config", *times)
    times = each("with {0}.patch(unroll=8): {0}.get_hash()", a=config(OURS), b=torch)
    yield Row("patch, then hash 100 options", "PyTorch config", *times)
    times = each("{0}.option_0 += 1; {0}.get_hash()", a=config(OURS), b=torch)
    yield Row("assign, then hash 100 options", "PyTorch config", *times)


@functools.cache
def knobs():
    return underlay_config.ContextVar("BENCH_LEVEL", 0), tinygrad.ContextVar("BENCH_LEVEL", 0)


def bench_knobs():
    ours, theirs = knobs()
    with underlay_config.Context(BENCH_LEVEL=2), tinygrad.Context(BENCH_LEVEL=2):
        assert ours.value == theirs.value == 2
        yield Row("compare a knob", "tinygrad", *each("{} >= 2", repeat=20, a=ours, b=theirs))
        yield Row("read a knob's value", "tinygrad", *each("{}.value", repeat=20, a=ours, b=theirs))
    times = each("with {}(BENCH_LEVEL=2): pass", a=underlay_config.Context, b=tinygrad.Context)
    assert ours.value == theirs.value == 0
    yield Row("make, enter and leave a Context", "tinygrad", *times)


def bench_installing():
    def installer(size):
        lines = "".join(f"option_{index} = {index}\n" for index in range(size))
        code = compile(f"{lines}install(me)", "<bench>", "exec")

        def install():
            module = types.ModuleType(f"bench_install_{size}")
            module.me, module.install = module, underlay_config.install_config_module
            exec(code, vars(module))
            assert getattr(module, f"option_{size - 1}") == size - 1

        return install

    many, few = race(installer(10_000), installer(1_000), number=1, rounds=7)
    yield Row("install 10,000 options", "ours, 1,000 options", many, few, goal=1 / 12)


# Each program takes one YAML file and one flag, and prints how long that took with its imports.
TIMED = """
import os, sys, time
__start = time.perf_counter()
{}
assert (result.train.lr, result.train.steps, result.seed) == (3e-4, 7, 2)
print(time.perf_counter() - __start)
"""
PARSERS = {
    OURS: (
        """
import underlay_config
seed = 0
class train:
    lr = 1e-3
    steps = 1
underlay_config.install_config_module(result := sys.modules[__name__])
result.parse_args()
""",
        ["--config", "base.yaml", "train.lr=3e-4"],
    ),
    "Hydra": (
        """
import hydra
@hydra.main(".", "base", version_base=None)
def main(config):
    global result
    result = config
main()
""",
        ["train.lr=3e-4"],
    ),
    "tyro": (
        """
import dataclasses, tyro, yaml
@dataclasses.dataclass
class Train:
    lr: float = 1e-3
    steps: int = 1
@dataclasses.dataclass
class Config:
    seed: int = 0
    train: Train = dataclasses.field(default_factory=Train)
found = yaml.load(open("base.yaml"), yaml.CSafeLoader)
result = tyro.cli(Config, default=Config(found["seed"], Train(**found["train"])))
""",
        ["--train.lr", "3e-4"],
    ),
}


def bench_command_line():
    # -S keeps `.pth` files from loading standard modules ahead of the clock.
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "base.yaml").write_text("seed: 2\ntrain:\n  lr: 0.1\n  steps: 7\n")

        def once(source, flags):
            Path(folder, "main.py").write_text(TIMED.format(source))
            command = [sys.executable, "-S", "main.py", *flags]
            return float(subprocess.check_output(command, env=env, cwd=folder))

        rounds = [[once(*parser) for parser in PARSERS.values()] for _ in range(8)]
    ours, hydra, tyro = map(statistics.median, zip(*rounds[1:], strict=True))
    work = "`parse_args` with a YAML file, import included"
    yield Row(work, "Hydra", ours, hydra, goal=5)
    yield Row(work, "tyro", ours, tyro, goal=1)
