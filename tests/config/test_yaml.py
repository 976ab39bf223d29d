import math
import sys
from pathlib import Path

import pytest

pytest.importorskip("yaml")


@pytest.fixture
def load(tmp_path):
    def load(config, text, encoding="utf-8"):
        (tmp_path / "a.yaml").write_bytes(text.encode(encoding))
        config.load_file(tmp_path / "a.yaml")

    return load


@pytest.mark.parametrize(
    ("declaration", "text", "expected"),
    [
        *(("a = 0.5", text, 1e-4) for text in ("1e-4", "1E-4", "1.0e-4", ".0001")),
        ("a = None", "1e-4", 1e-4),
        ("a = 0.5", "-.inf", -math.inf),
        *(("a = 0", text, 10) for text in ("10", "010", "1_0", "0xA", "1e1", "+10", "!!int '10'")),
        *(("a = ''", text, text) for text in ("no", "On", "1.10", "007", "12:30", "2024-01-02")),
        *(("a = True", text, False) for text in ("no", "off", "False", "FALSE")),
        ("a = None", "no", False),
        ("a = None", "'no'", "no"),
        ("a = None", "!!str 1", "1"),
        ("a = None", "12:30", "12:30"),
        ("a: str | None = 'x'", "null", None),
        ("a: str | None = 'x'", "", None),
        ("a: int | None = 1", "None", None),
        ("a: Literal['no', 'steps'] | bool = True", "no", "no"),
        ("a = Option('steps', choices=('no', 'steps'))", "no", "no"),
        ("a = ['en']", "[en, no, 3]", ["en", "no", "3"]),
        ("a: tuple[str, float] = ('', 0)", "[1, 1]", ("1", 1.0)),
        ("a: dict[str, bool] = {}", "{no: no}", {"no": False}),
        ("a: dict[int, str] = {}", "{0: on}", {0: "on"}),
        *(("a = None", f"'{text}'", text) for text in ("None", "???", "${seed}")),
        ("a = ''", "None", "None"),
        ("a = ''", "|-\n  Hello, ${name}", "Hello, ${name}"),
        ("a = Path()", "2024", Path("2024")),
        ("a = ''", "|\n  two\n  lines\n", "two\nlines\n"),
    ],
)
def test_a_scalar_means_what_the_options_type_needs(make, load, declaration, text, expected):
    config = make(declaration)
    load(config, f"a: {text}")
    assert repr(config.a) == repr(expected)


@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig")])
def test_anchors_and_merges_are_expanded(make, load, newline, encoding):
    config = make("""
        label = ""
        class train:
            lr, max_steps, sizes = 0.0, 0, [0]
        class test(train): pass
        class unused(train): pass
    """)
    text = """\
---
x-base: &base {lr: &rate 1e-4, max-steps: 1}
label: *rate  # Text here, and a number there.
train: &train
  max-steps: 2
  <<: *base
  sizes: [1]
test:
  <<: [{lr: 2}, *train]
unused:
"""
    load(config, text.replace("\n", newline), encoding)
    config.test.sizes.append(2)
    assert config.label == "1e-4"
    assert dict(config.train) == {"lr": 1e-4, "max_steps": 2, "sizes": [1]}
    assert dict(config.test) == {"lr": 2.0, "max_steps": 2, "sizes": [1, 2]}


def chain(first, link, count):
    lines = [f"x-{n + 1}: &a{n + 1} {link.replace('@', f'*a{n}')}" for n in range(count)]
    return "\n".join([f"x-0: &a0 {first}", *lines, f"anything: *a{count}"])


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("rate: '1'", TypeError, "sample.rate: expected float, got str '1'"),
        ("rate: 0,5", TypeError, "expected float"),
        ("precision:", TypeError, "expected str, got None"),
        ("folder: runs/${now:%H}", ValueError, "sample.folder: 'runs/${now:%H}' would be filled"),
        ('names: ["${precision}"]', ValueError, "filled in by Hydra or OmegaConf"),
        ("rate: ${unroll}", ValueError, "filled in by Hydra or OmegaConf"),
        ("anything: ???", ValueError, "filled in by Hydra or OmegaConf"),
        ("anything: {resume: None}", ValueError, "write null"),
        ("defaults: [base, _self_]", KeyError, "Hydra's `defaults` list is not followed"),
        ("unrol: 1", KeyError, "did you mean 'unroll'"),
        ("unroll: 2", ValueError, "line 2: the key 'unroll' is given twice"),
        ("anything: {1: a, 01: b}", ValueError, "two keys mean the same"),
        ("triton:\n\ttrace: true", ValueError, r"line 3"),
        ("rate:\xa01\nlimit: 1", ValueError, "line 2 has a no-break space"),
        ("anything: [1", ValueError, "not valid YAML"),
        ("anything: \0", ValueError, "not valid YAML"),
        ("---\nrate: 1", ValueError, "one YAML document"),
        ("anything: !!python/object/apply:os.getcwd []", ValueError, "is not supported"),
        ("anything: !!python/name:os.getcwd", ValueError, "is not supported"),
        ("anything: {[1]: 2}", ValueError, "a key must be"),
        ("anything: {<<: 1}", ValueError, "`<<` takes a table"),
        ("anything: &self [*self]", ValueError, "*self needs a finished &self"),
        ("anything: " + "[" * 500_000, ValueError, "nested more than 32"),
        (chain("[]", "[@]", 40), ValueError, "nested more than 32"),
        (chain("[0]", "[@, @, @, @, @, @, @, @, @]", 20), ValueError, "at most 1 MiB"),
        (chain("x" * 100_000, "[@, @, @, @]", 2), ValueError, "at most 1 MiB"),
        (chain("{a: 0}", "{<<: [@, @, @, @, @, @]}", 12), ValueError, "at most 1 MiB"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_mistake_names_the_file_and_changes_nothing(config, load, text, error, message):
    with pytest.raises(error) as caught:
        load(config, f"unroll: 8\n{text}")
    assert "a.yaml" in caught.value.args[0] and message in caught.value.args[0]
    assert config.unroll == 4


def test_an_option_is_never_taken_for_a_place_to_define_anchors(make, load):
    config = make("x_offset = y_offset = 0")
    load(config, ".unused: &one 1\nx-offset: &two 2\ny-offset: *one")
    assert config.as_dict() == {"x_offset": 2, "y_offset": 1}


def test_a_file_of_comments_changes_nothing(config, load):
    load(config, "# unroll: 8\n")
    assert config.explain("unroll").source == "default"


def test_without_pyyaml_the_error_says_what_to_install(config, load, monkeypatch):
    monkeypatch.setitem(sys.modules, "yaml", None)
    with pytest.raises(ImportError, match="pip install pyyaml"):
        load(config, "unroll: 8")
