import json

import pytest

from tests.support import write


@pytest.fixture(autouse=True)
def _library(tmp_path):
    write(tmp_path / "mylib/__init__.py", "print('mylib is loading')")
    write(
        tmp_path / "mylib/config.py",
        """
        import sys
        from underlay.config import Option, install_config_module

        precision: str = Option("fp32", choices=("fp32", "bf16"), doc="Compute [type].")
        clip = float("inf")
        tags = {"b", "a"}

        class triton:
            unroll = 4

        install_config_module(sys.modules[__name__], env_prefix="MYLIB")
        """,
    )


def test_show_gives_each_value_and_where_it_came_from(underlay, tmp_path):
    write(tmp_path / "run.toml", "[triton]\nunroll = 8")
    args = "config", "show", "mylib.config", "--file", "run.toml", "--changed"
    result = underlay(*args, env={"MYLIB_PRECISION": "bf16"})
    assert [line.split(maxsplit=5) for line in result.stdout.splitlines()] == [
        ["option", "value", "default", "source", "variable", "help"],
        ["precision", "'bf16'", "'fp32'", "env", "MYLIB_PRECISION", "Compute [type]."],
        ["triton.unroll", "8", "4", "file", "MYLIB_TRITON_UNROLL"],
    ]


def test_json_is_strict_and_a_module_may_be_named_by_its_file(underlay):
    printed = underlay("config", "show", "mylib/config.py", "--json").stdout
    values = {row["name"]: row["value"] for row in json.loads(printed, parse_constant=pytest.fail)}
    assert values == {"precision": "fp32", "clip": "inf", "tags": ["a", "b"], "triton.unroll": 4}


def test_a_file_elsewhere_can_import_from_the_working_folder(underlay, tmp_path):
    source = (tmp_path / "mylib/config.py").read_text()
    write(tmp_path / "configs/small.py", f"import mylib\n{source}")
    assert "triton.unroll" in underlay("config", "show", "configs/small.py").stdout


def test_a_table_of_pyproject_toml_can_be_named(underlay, tmp_path):
    write(tmp_path / "pyproject.toml", "[tool.mylib]\nclip = 1.5")
    args = "--file", "pyproject.toml", "--table", "tool.mylib", "--changed"
    assert "1.5" in underlay("config", "show", "mylib.config", *args).stdout


def test_mistakes_name_their_cause(mistake, tmp_path):
    write(tmp_path / "mylib/__init__.py", "")
    write(tmp_path / "run.toml", "precison = 'bf16'")
    write(tmp_path / "broken.py", "raise RuntimeError('two\\nlines')")
    assert "No module named 'nolib'" in mistake("config", "show", "nolib.config")
    assert "RuntimeError: two lines" in mistake("config", "show", "broken")
    assert "install_config_module" in mistake("config", "show", "mylib")
    assert "'precision'" in mistake("config", "show", "mylib.config", "--file", "run.toml")
    assert "absent.toml" in mistake("config", "show", "mylib.config", "--file", "absent.toml")
    assert "MYLIB_CLIP" in mistake("config", "show", "mylib.config", env={"MYLIB_CLIP": "high"})


def test_diff_lists_what_differs_and_exits_with_1(underlay, mistake, tmp_path):
    write(tmp_path / "mylib/__init__.py", "")
    write(tmp_path / "a.toml", "clip = 1\nprecision = 'fp32'\n[triton]\nunroll = 8")
    write(tmp_path / "b.json", '{"triton.unroll": 2, "clip": 1.0}')
    result = underlay("config", "diff", "a.toml", "b.json", status=1)
    assert [line.split(maxsplit=2) for line in result.stdout.splitlines()] == [
        ["option", "first", "second"],
        ["precision", "'fp32'", "(not set)"],
        ["triton.unroll", "8", "2"],
    ]
    typed = underlay(
        "config", "diff", "a.toml", "b.json", "--module=mylib.config", "--json", status=1
    )
    assert json.loads(typed.stdout) == [{"name": "triton.unroll", "first": 8, "second": 2}]
    assert underlay("config", "diff", "a.toml", "a.toml").stdout == ""
    assert "absent.toml" in mistake("config", "diff", "a.toml", "absent.toml")
