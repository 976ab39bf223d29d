"""A result that threads computed without the caller's config patch is not stored under it."""

import contextvars
import functools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from underlay_diskcache import memoize

config = pytest.importorskip("underlay_config")
pytestmark = pytest.mark.filterwarnings("error")

OPTIONS = """
import sys
from underlay_config import Option, install_config_module
scale = 1
other = 1
verbose = Option(default=False, hashed=False)
install_config_module(sys.modules[__name__])
"""


def in_pool(work, **options):
    with ThreadPoolExecutor(1, **options) as pool:
        return pool.submit(work).result()


def in_thread(work):
    found = []
    thread = threading.Thread(target=lambda: found.append(work()))
    thread.start(), thread.join()
    return found[0]


@pytest.fixture
def options(load):
    options = load("threaded_options", OPTIONS)
    yield options
    del options.scale


@pytest.mark.parametrize("way", ["pool", "thread", "nested", "under another patch"])
def test_a_thread_that_reads_the_option_unpatched_leaves_the_result_unstored(options, way):
    def patched(work):
        with options.patch(other=5):
            return work()

    send = {
        "pool": in_pool,
        "thread": in_thread,
        "nested": lambda work: in_pool(lambda: in_thread(work)),
        "under another patch": lambda work: in_pool(lambda: patched(work)),
    }[way]
    scale = memoize(lambda: send(lambda: options.scale))
    with (
        options.patch(scale=2),
        pytest.warns(RuntimeWarning, match="read `threaded_options.scale`"),
    ):
        assert scale() == 1  # As the plain function gives.
    options.scale = 2
    assert scale() == 2


@pytest.mark.parametrize("way", ["snapshot", "initializer", "context", "value"])
def test_a_thread_that_has_the_patch_or_does_not_need_it_is_no_obstacle(options, way):
    def read():
        return options.scale + 0 * options.other * options.verbose

    scale = memoize(
        {
            "snapshot": lambda: in_pool(config.snapshot().wrap(read)),
            "initializer": lambda: in_pool(read, initializer=config.snapshot().apply),
            "context": lambda: in_pool(functools.partial(contextvars.copy_context().run, read)),
            "value": lambda: options.scale * in_pool(lambda: options.other + options.verbose),
        }[way]
    )
    with options.patch(scale=2, verbose=True):
        assert (scale(), scale.explain().hit) == (2, True)
