"""A memoized function recomputes when an option that it reads is changed."""

import pytest

from tests.support import write

SCALE = """
        import settings
        from underlay import memoize

        @memoize
        def scale(x):
            print("computed")
            return x * settings.factor + settings.model.bias if settings.verbose < 9 else None
"""


@pytest.fixture(autouse=True)
def _settings(tmp_path):
    write(
        tmp_path / "settings.py",
        """
        import sys
        from underlay import Option, install_config_module

        factor = 2
        unread = "a"
        verbose = Option(0, hashed=False)

        class model:
            bias = 0

        install_config_module(sys.modules[__name__], env_prefix="APP")
        """,
    )


def test_every_way_of_changing_a_read_option_recomputes(program):
    changes = """
        print(scale(1))
        with settings.patch(factor=3):
            print(scale(1), *scale.explain(1).reasons)
        print(scale(1))
        settings.model.bias = 10
        print(scale(1))
    """
    assert " ".join(program(SCALE + changes)) == "computed 2 computed 3 2 computed 12"
    assert program(SCALE + "        print(scale(1))", APP_FACTOR=3) == ["3"]
    assert program(SCALE + "        print(scale(1))", APP_FACTOR=4) == ["computed", "4"]


def test_unread_and_unhashed_options_still_hit(program):
    changes = """
        scale(1)
        with settings.patch(unread="b", verbose=1):
            print(scale(1))
    """
    assert program(SCALE + changes) == ["computed", "2"]


def test_explain_names_the_option(program):
    changes = """
        scale(1)
        settings.model.bias = 1
        print(*scale.explain(1).reasons)
    """
    assert "`settings.model.bias`" in program(SCALE + changes)


def test_each_thread_gets_the_result_for_its_own_patch(program):
    threads = """
        from concurrent.futures import ThreadPoolExecutor

        def work(factor):
            with settings.patch(factor=factor):
                return all(scale(5) == 5 * factor for _ in range(200))

        print(all(ThreadPoolExecutor(4).map(work, range(4))))
    """
    printed = "".join(program(SCALE + threads))
    assert printed == "computed" * 4 + "True"


def test_a_module_that_is_passed_around_counts_whole(program):
    assert program("""
        import settings
        from underlay import memoize

        @memoize
        def read(config, name):
            return getattr(config, name)

        print(read(settings, "unread"))
        with settings.patch(unread="b"):
            print(read(settings, "unread"))
    """) == ["a", "b"]


def test_knobs_and_patching_decorators_count(program):
    source = """
        import settings, sys
        from underlay import Context, ContextVar, memoize

        BEAM = ContextVar("BEAM", 1)

        @settings.patch(factor=int(sys.argv[1]))
        def helper():
            return settings.factor

        @memoize
        def search():
            return BEAM.value * helper()

        print(search())
        with Context(BEAM=10):
            print(search())
    """
    assert program(source, "3") == ["3", "30"]
    assert program(source, "4") == ["4", "40"]
