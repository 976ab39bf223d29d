"""What holds for every test: private folders, seeded properties, and no silent skips in CI."""

import os
import signal

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--stress", action="store_true", help="run the stress tests, and only those")
    parser.addoption("--no-skips", action="store_true", help="fail a skip unless a GPU is missing")


def pytest_configure():
    # A shell starts a background job with SIGINT ignored, which the programs that the tests
    # interrupt would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(config, items):
    wanted = config.getoption("--stress")
    others = [item for item in items if bool(item.get_closest_marker("stress")) != wanted]
    config.hook.pytest_deselected(items=others)
    items[:] = [item for item in items if bool(item.get_closest_marker("stress")) == wanted]


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a CUDA GPU")


def _fail_if_skipped(report, config):
    if report.skipped and config.getoption("--no-skips"):
        report.outcome = "failed"
        reason = vars(report).pop("wasxfail", None) or report.longrepr
        report.longrepr = f"--no-skips allows no skip or expected failure here: {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    return report if item.get_closest_marker("gpu") else _fail_if_skipped(report, item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _fail_if_skipped((yield), collector.config)


@pytest.fixture(scope="session", autouse=True)
def _private_environment(tmp_path_factory):
    """Keep the tests, and the programs that they start, away from the user's cache and settings."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("UNDERLAY_")]:
            patch.delenv(name)
        patch.setenv("UNDERLAY_CACHE_DIR", str(tmp_path_factory.mktemp("default-cache")))
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config-home")))
        # Python would reuse the bytecode of a module that a test edits within the same second.
        patch.setenv("PYTHONDONTWRITEBYTECODE", "1")
        patch.setattr("sys.dont_write_bytecode", True)
        yield
