import pytest

import underlay as package
from tests.support import run_python


def test_the_command_and_the_module_give_the_version(underlay):
    expected = f"underlay, version {package.__version__}\n"
    assert (
        underlay("--version").stdout == run_python("-m", "underlay", "--version").stdout == expected
    )


def test_no_arguments_show_the_commands(underlay):
    assert "cache" in underlay(status=2).stderr
    assert "verify" in underlay("cache", "-h").stdout


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["cash"], "cash"),
        (["cache", "stats", "--jsn"], "--json"),
        (["profile", "compare"], "OLD"),
        (["cache", "list", "--sort", "name"], "'size'"),
    ],
)
def test_a_usage_mistake_is_one_line(mistake, args, cause):
    assert cause in mistake(*args)


def test_the_shell_can_complete_commands(underlay):
    assert "compdef" in underlay(env={"_UNDERLAY_COMPLETE": "zsh_source"}).stdout
    env = {
        "_UNDERLAY_COMPLETE": "bash_complete",
        "COMP_WORDS": "underlay cache pr",
        "COMP_CWORD": 2,
    }
    assert underlay(env=env).stdout == "plain,prune\n"
