import json
from pathlib import Path

import pytest

TOML = """\
unroll = 8e0  # A comment.
rate = 1
names = ["é", "b"]
shape = [3, 4]
tags = ["t"]
folder = "~/runs"
mode = "exact"
limit = "none"
triton.cudagraphs = true
"triton.tuning.rounds" = 2

[weights]
"a.b" = 1
"""
JSON = """{
"unroll": 8, "rate": 1, "names": ["é", "b"], "shape": [3, 4], "tags": ["t"], "folder": "~/runs",
"mode": 2, "limit": null, "triton": {"cudagraphs": true, "tuning.rounds": 2}, "weights": {"a.b": 1}
}
"""


@pytest.fixture
def load(config, tmp_path):
    def load(name, contents, into=config, **options):
        path = tmp_path / name
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        into.load_file(path, **options)

    return load


@pytest.mark.parametrize(
    ("name", "text"), [("a.toml", TOML), ("A.JSON", JSON)], ids=["toml", "json"]
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_gives_values_in_each_options_type(config, load, name, text, encoding, newline):
    config.limit = 1
    load(name, text.replace("\n", newline).encode(encoding))
    loaded = {row.name: row.value for row in config.describe() if row.source == "file"}
    assert repr(loaded) == repr(
        {"unroll": 8, "rate": 1.0, "limit": None, "names": ["é", "b"], "shape": (3, 4)}
        | {"tags": {"t"}, "weights": {"a.b": 1.0}, "folder": Path.home() / "runs"}
        | {"mode": config.Mode.EXACT, "triton.cudagraphs": True, "triton.tuning.rounds": 2}
    )


def test_pyproject_is_read_from_its_table_with_hyphens(make, load):
    config = make("max_length = 1")
    text = "[project]\nname = 'x'\n[tool.mylib]\nmax-length = 2"
    load("pyproject.toml", text, config, table="tool.mylib")
    assert config.max_length == 2
    with pytest.raises(KeyError, match=r'table="tool\.mylib"'):
        load("pyproject.toml", text, config)
    with pytest.raises(KeyError, match=r"no table 'tool\.my_lib'.*did you mean 'mylib'"):
        load("pyproject.toml", text, config, table="tool.my_lib")
    with pytest.raises(TypeError, match="not a table"):
        load("pyproject.toml", text, config, table="project.name")


def test_items_and_keys_take_the_types_that_a_file_lacks(make, load):
    config = make("""
        paths = [Path("a")]
        mixed = [1]
        steps: dict[int, float] = {}
        pairs: set[tuple[int, int]] = set()
        raw = b""
        cache: Path | None = Path("a")
    """)
    text = "paths=['b']\nmixed=['x']\nsteps={10=1}\npairs=[[1,2]]\nraw='r'\ncache='none'"
    load("a.toml", text, config)
    expected = [[Path("b")], ["x"], {10: 1.0}, {(1, 2)}, b"r", None]
    assert repr(list(config.get_config_copy().values())) == repr(expected)


@pytest.mark.parametrize(
    ("name", "contents", "error", "message"),
    [
        ("a.toml", "[triton]\ncudagraph = true", KeyError, "did you mean 'triton.cudagraphs'"),
        ("a.toml", "rate = '1'", TypeError, "sample.rate: expected float, got str '1'"),
        ("a.toml", "limit = 2.5", TypeError, "expected int | None, got float 2.5"),
        ("a.toml", "rate =\xa01", ValueError, r"at 'rate =\xa01'"),
        ("a.json", "```json\n{}\n```", ValueError, "at '```json'"),
        ("a.toml", "verbose = 1", TypeError, "sample.verbose: expected bool"),
        ("a.toml", "precision = 'x'", ValueError, "sample.precision: expected one of"),
        ("a.toml", "mode = 'x'", ValueError, "expected a Mode (FAST, EXACT)"),
        ("a.toml", "anything = 2024-01-02", TypeError, "sample.anything: an option cannot hold"),
        ("a.toml", "triton = 1", KeyError, "is a section"),
        ("a.toml", r'folder = "C:\new\table"', ValueError, "forward slashes"),
        ("a.toml", "verbose = True", ValueError, "line 2"),
        ("a.toml", "'triton.trace' = true\ntriton.trace = false", ValueError, "given twice"),
        ("a.toml", "anything = 'é'".encode("cp1252"), ValueError, "line 1 is not UTF-8"),
        ("a.toml", "rate = 1".encode("utf-16"), ValueError, "save the file as UTF-8"),
        ("a.json", '{"unroll": 1, "unroll": 2}', ValueError, "'unroll' is given twice"),
        ("a.json", '{"unroll": 1,}', ValueError, "comma"),
        ("a.json", '{\n// why\n"unroll": 1}', ValueError, "JSON has no comments"),
        ("a.json", " \n", ValueError, "the file is empty"),
        ("a.json", "[1]", TypeError, "expected a table of options"),
        ("a.ini", "unroll = 1", ValueError, ".yaml, .yml, .toml or .json"),
    ],
)
def test_a_mistake_names_the_file_and_changes_nothing(config, load, name, contents, error, message):
    if name == "a.toml" and isinstance(contents, str):
        contents = f"unroll = 8\n{contents}"
    with pytest.raises(error) as caught:
        load(name, contents)
    assert name in caught.value.args[0] and message in caught.value.args[0]
    assert config.unroll == 4


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("a.toml", "#" * (2**20 + 1), "at most 1 MiB"),
        ("a.toml", "a." * 400_000 + "a = 1", "nested more than 32"),
        ("a.toml", "[" + "'a' . \"b\"." * 50_000 + "a]", "nested more than 32"),
        ("a.toml", "anything = " + "[" * 500_000, "nested more than 32"),
        ("a.toml", "anything = " + "{a=" * 300_000, "nested more than 32"),
        ("a.toml", "anything = " + "[" * 33 + "]" * 33, "nested more than 32"),
        ("a.toml", 'anything = "' + '\\"' * 400_000, "not valid TOML"),
        ("a.json", "[" * 1_000_000, "nested more than 32"),
        ("a.json", '{"unroll": ' + "9" * 500_000 + "}", "digits"),
    ],
    ids=lambda value: value[:16],
)
def test_a_file_past_the_limits_is_refused(load, name, contents, message):
    with pytest.raises(ValueError, match=message):
        load(name, contents)


def test_dots_in_strings_comments_and_numbers_are_not_nesting(config, load):
    dots = "a." * 100
    values = [dots, dots, f'"{dots}', dots, *[1.5] * 100]
    written = f""" "{dots}", '{dots}', \"\"\""{dots}\"\"\", '''\n{dots}''', {"1.5, " * 100}"""
    load("a.toml", f"# {dots}\nanything = [{written}]")
    assert json.dumps(config.anything) == json.dumps(values)


def test_a_missing_file_is_the_usual_error(config, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.toml"):
        config.load_file(tmp_path / "absent.toml")
