import argparse
import shlex

import pytest

from tests.support import run_python, write

BODY = """
"Trains 100% of %(prog)s."
seed = 0
compile = True
no_cache = False
name = "run"
mode: bool | Literal["auto"] = "auto"
precision = Option("fp32", choices=("fp32", "bf16"), doc="Keeps 50% of [bits].")
old_seed = Option(0, alias_of="seed", deprecated=True)
class train:
    "How to train."
    lr = 1e-3
    max_steps: int | None = None
    fused = True
class model:
    layers = (2, 2)
"""


@pytest.fixture
def config(make, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return make(BODY, "env_prefix='APP'", name="app")


@pytest.fixture
def parser(config):
    parser = argparse.ArgumentParser()
    parser.add_argument("data", nargs="?")
    config.add_arguments(parser)
    parser.add_argument("--note")
    parser.add_argument("--count", type=int)
    return parser


@pytest.fixture(params=["alone", "in a parser"])
def parse(request, config):
    owner = config if request.param == "alone" else request.getfixturevalue("parser")
    return lambda line: owner.parse_args(shlex.split(line))


def given(config):
    return {row.name: row.value for row in config.describe() if row.source == "command line"}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", {}),
        *(
            (f"{flag}3e-4", {"train.lr": 3e-4})
            for flag in ("--train.lr ", "--train.lr=", "train.lr=")
        ),
        ("--train.lr -1e-3 --seed -2", {"train.lr": -1e-3, "seed": -2}),
        ("--train.max-steps 5", {"train.max_steps": 5}),
        ("train.max-steps=none", {"train.max_steps": None}),
        ("--no-compile model.layers=4,8", {"compile": False, "model.layers": (4, 8)}),
        ("--compile seed=1", {"compile": True, "seed": 1}),
        ("--compile off --no-cache", {"compile": False, "no_cache": True}),
        ("--no-train.fused", {"train.fused": False}),
        ("--train.no-fused --no-no-cache", {"train.fused": False, "no_cache": False}),
        ("--mode", {"mode": True}),
        ("--mode auto", {"mode": "auto"}),
        ("--name seed=1", {"name": "seed=1"}),
        ("name=a=b,c --seed 1 seed=0x10", {"name": "a=b,c", "seed": 16}),
        ("--name '' --seed ''", {"name": ""}),  # As for variables, an empty number is unset.
    ],
)
def test_every_spelling_sets_its_option(config, parse, line, expected):
    parse(line)
    assert given(config) == expected


def test_flags_outrank_files_and_later_files_earlier_ones(config, parse, tmp_path):
    write(tmp_path / "a.toml", "seed = 1\nname = 'a'\ntrain.lr = 1")
    write(tmp_path / "b.json", '{"seed": 2, "name": "b"}')
    parse("--seed 3 --config a.toml --config=b.json")
    rows = map(config.explain, ("seed", "name", "train.lr"))
    assert [(row.value, row.source, row.where) for row in rows] == [
        (3, "command line", "--seed"),
        ("b", "file", "b.json"),
        (1.0, "file", "a.toml"),
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--train.lrr 1", "did you mean 'train.lr'"),
        ("train.lrr=1", "did you mean 'train.lr'"),
        ("--lr=1", "did you mean 'train.lr'"),
        ("--train.l 1", "did you mean"),
        ("--no-compil", "did you mean"),
        ("--no-seed", "unrecognized arguments: --no-seed"),
        ("--model 1", "model"),
        ("--model.layers 4 8", "commas"),
        ("--seed", "--seed needs a value"),
        ("--name --compile", "--name needs a value"),
        ("--config", "--config needs a value"),
        ("--seed 1.5", "--seed: app.seed: expected int, got '1.5'"),
        ("precision=fp8", "expected one of 'fp32', 'bf16', got 'fp8'"),
        ("--config absent.toml", "absent.toml: No such file"),
        ("--config bad.toml", "bad.toml: app has no option 'sede'; did you mean 'seed'"),
    ],
)
def test_a_mistake_exits_with_2_and_changes_nothing(config, parse, tmp_path, capsys, line, message):
    write(tmp_path / "good.toml", "seed = 1")
    write(tmp_path / "bad.toml", "sede = 1")
    positional = "data " * (parse.__closure__[0].cell_contents is not config)
    with pytest.raises(SystemExit) as caught:
        parse(f"{positional}--config good.toml --no-compile {line}")
    assert caught.value.code == 2 and message in capsys.readouterr().err.splitlines()[-1]
    assert {row.source for row in config.describe()} == {"default"}


def test_help_describes_each_option_under_its_section(config, parse, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    with pytest.raises(SystemExit) as caught:
        parse("--seed 1 --help")
    text = " ".join(capsys.readouterr().out.split())
    assert (caught.value.code, config.seed) == (0, 0) and "old_seed" not in text
    for part in (
        "--compile, --no-compile (bool; default: True; variable: APP_COMPILE)",
        "Keeps 50% of [bits]. (str; default: 'fp32'; choices: 'fp32', 'bf16'; variable: APP_PRE",
        "train: How to train. --train.lr VALUE (float; default: 0.001; variable: APP_TRAIN_LR)",
        "model: --model.layers VALUE (tuple[int, ...]; default: (2, 2);",
    ):
        assert part in text


def test_a_parser_keeps_its_own_arguments(config, parser):
    arguments = parser.parse_args(["seed=1", "--compile", "x.csv", "--note", "name=mine"])
    assert vars(arguments) == {"data": "x.csv", "note": "name=mine", "count": None}
    assert given(config) == {"seed": 1, "compile": True}
    assert parser.parse_known_args(["--seed=2", "--other"])[1] == ["--other"]
    assert parser.parse_intermixed_args(["--name", "b", "y.csv"]).data == "y.csv"
    assert parser.parse_args(["--", "seed=9"]).data == "seed=9"
    with pytest.raises(SystemExit):
        parser.parse_args(["seed=3", "--count", "many"])
    assert (config.seed, config.name) == (2, "b")


def test_a_subcommand_takes_options_and_a_parent_says_that_it_cannot(config, parser, capsys):
    top = argparse.ArgumentParser()
    config.add_arguments(top.add_subparsers().add_parser("fit"))
    top.parse_args(["fit", "seed=1"])
    assert config.seed == 1
    with pytest.raises(SystemExit):
        argparse.ArgumentParser(parents=[parser], add_help=False).parse_args(["--seed", "2"])
    assert "not on a parent" in capsys.readouterr().err


def test_options_named_config_and_help_are_set_with_an_equals_sign(make, capsys):
    config = make("config = help = 1")
    config.parse_args(["config=2", "help=3"])
    assert config.as_dict() == {"config": 2, "help": 3}
    with pytest.raises(SystemExit):
        config.parse_args(["--help"])
    assert "config=VALUE" in (text := capsys.readouterr().out) and "help=VALUE" in text


def test_an_old_name_warns_and_one_string_is_refused(config):
    with pytest.warns(FutureWarning, match="use seed"):
        config.parse_args(["--old-seed", "5"])
    assert config.seed == 5
    with pytest.raises(TypeError, match="shlex"):
        config.parse_args("--seed 1")


def test_a_script_reads_its_own_arguments_and_hands_them_to_a_spawned_worker(config, tmp_path):
    script = """
        import multiprocessing, sys
        import app

        def rate():
            return app.train.lr

        if __name__ == "__main__":
            overrides = app.parse_args()
            assert "argparse" not in sys.modules
            with multiprocessing.get_context("spawn").Pool(1, overrides.apply) as pool:
                print(pool.apply(rate))
    """
    script = write(tmp_path / "main.py", script)
    assert run_python(script, "train.lr=0.5", env={"APP_TRAIN_LR": 2}).stdout == "0.5\n"


def test_null_warns_where_it_is_taken_as_text(make):
    config = make("resume: str | None = 'a'\nlimit: int | None = 1\nname = ''")
    with pytest.warns(UserWarning, match="resume takes 'null' as text") as caught:
        config.parse_args(["resume=null", "limit=null", "name=null"])
    assert (config.resume, config.limit, config.name, len(caught)) == ("null", None, "null", 1)
