"""Reading settings under Dynamo, which this leans on and which changes with each release."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from underlay_config import Context, ContextVar

torch = pytest.importorskip("torch")


@pytest.fixture
def compiled():
    """Compile with no graph break allowed; `graphs` counts the compilations."""

    def compiled(function, fullgraph=True):
        def backend(graph, _):
            call.graphs += 1
            return graph

        def call():
            return optimized(torch.ones(())).item()

        call.graphs = 0
        optimized = torch.compile(function, fullgraph=fullgraph, backend=backend)
        return call

    yield compiled
    torch.compiler.reset()


def test_an_option_follows_assignments_and_patches(config, compiled):
    call = compiled(lambda x: x * config.unroll + config.rate)
    assert (call(), call(), call.graphs) == (4.5, 4.5, 1)
    config.unroll = 5
    assert call() == 5.5
    with config.patch(unroll=8, rate=0.25):
        assert call() == 8.25
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(call).result() == 5.5
    assert call() == 5.5


def test_a_first_compilation_inside_a_patch_does_not_outlast_it(config, compiled):
    call = compiled(lambda x: x + 1 if config.precision == "bf16" else x - 1)
    with config.patch(precision="bf16"):
        assert call() == 2
    assert call() == 0


def test_patching_an_option_that_is_not_read_recompiles_nothing(config, compiled):
    call = compiled(lambda x: x * config.unroll)
    call()
    with config.patch(verbose=True, unroll=4):
        assert (call(), call.graphs) == (4, 1)


def test_sections_are_followed_to_any_depth(config, compiled):
    tuning = config.triton.tuning
    call = compiled(lambda x: x * tuning.rounds + (10 if config.triton.cudagraphs else 0))
    assert call() == 1
    with config.patch({"triton.cudagraphs": True, "triton.tuning.rounds": 3}):
        assert call() == 13
    assert call() == 1


@pytest.mark.parametrize(
    ("read", "name", "first", "second"),
    [
        (lambda c: sum(c.anything), "anything", [1, 2], [1, 3]),
        (lambda c: len(c.names), "names", ["a"], ["a", "b"]),
        (lambda c: "b" in c.names, "names", ["a"], ["b"]),
        (lambda c: c.shape[1], "shape", (1, 2), (1, 3)),
        (lambda c: "a" in c.tags, "tags", {"a"}, {"b"}),
        (lambda c: "a" in c.tags, "tags", set(), {"a"}),
        (lambda c: sum(c.anything) if c.anything else 9, "anything", set(), {1}),
        (lambda c: c.anything["a"][0], "anything", {"a": [1]}, {"a": [2]}),
        (lambda c: c.weights["a"], "weights", {"a": 1.0}, {"a": 2.0}),
        (lambda c: c.weights.get("b", 0), "weights", {"a": 1.0}, {"b": 2.0}),
        (lambda c: sum(v for _, v in c.weights.items()), "weights", {"a": 1}, {"a": 1, "b": 2}),
        (lambda c: c.limit or 7, "limit", None, 3),
    ],
)
def test_containers_and_none_give_the_changed_result(config, compiled, read, name, first, second):
    call = compiled(lambda x: x * read(config))
    for value in (first, second, first):
        with config.patch(name, value):
            assert call() == read(config)


@pytest.mark.parametrize(
    "operate",
    [
        lambda x, sizes: x.expand(6).reshape(sizes).size(0),
        lambda x, sizes: torch.ones(sizes).sum(0)[0],
        lambda x, sizes: torch.arange(6)[sizes][0],
    ],
)
def test_a_list_can_be_passed_to_an_operator(config, compiled, operate):
    call = compiled(lambda x: x * operate(x, config.anything))
    config.anything = [2, 3]
    assert call() == 2
    with config.patch(anything=[3, 2]):
        assert call() == 3


def test_compiled_code_sees_an_edit_in_place(config, compiled):
    call = compiled(lambda x: x * len(config.names) + config.weights.get("w", 0))
    assert call() == 1
    config.names.append("b")
    assert call() == 2
    config.weights["w"] = 1.0
    assert call() == 3


def test_enums_aliases_and_deprecated_names_compile(make, compiled):
    config = make("""
        Mode = enum.Enum("Mode", "A B")
        mode = Mode.A
        size = 2
        old = Option(2, alias_of="size", deprecated=True)
    """)
    call = compiled(lambda x: x * config.old + (config.mode is config.Mode.B))
    with pytest.warns(FutureWarning):
        assert call() == 2
    with config.patch(mode=config.Mode.B, size=5):
        assert call() == 6


# Older releases cannot trace these operators on any object, and break the graph.
TRACES_OPERATORS = torch.__version__ >= "2.13"


@pytest.mark.parametrize(
    ("read", "whole"),
    [
        (lambda knob: getattr(knob, "value", knob), True),
        (lambda knob: 3 if knob else 5, True),
        (lambda knob: 3 if not knob else 5, True),
        (lambda knob: int(knob) + 4 * bool(knob) + 8 * (not knob), TRACES_OPERATORS),
        (lambda k: (k >= 2) + 2 * (k > 1) + 4 * (k == 2) + 8 * (k != 1), TRACES_OPERATORS),
        (lambda k: (k <= 1) + 2 * (k < 1) + 4 * (1 < k), TRACES_OPERATORS),  # noqa: SIM300
        (lambda k: (3 if k >= 2 else 5) + (7 if k == 1 else 0), TRACES_OPERATORS),
    ],
)
def test_a_knob_gives_the_changed_result(level, compiled, read, whole):
    call = compiled(lambda x: x * read(level), fullgraph=whole)
    assert call() == read(0)
    level.value = 1
    assert call() == read(1)
    with Context(LEVEL=2):
        assert call() == read(2)
    assert call() == read(1)


def test_two_knobs_do_not_share_a_guard(level, compiled):
    other = ContextVar("OTHER", 1)
    call = compiled(lambda x: x * level.value + other.value)
    assert call() == 1
    with Context(OTHER=4):
        assert call() == 4


def test_a_patch_inside_compiled_code_breaks_the_graph_but_is_right(config, compiled):
    def function(x):
        with config.patch(unroll=8):
            x = x * config.unroll
        return x + config.unroll

    assert compiled(function, fullgraph=False)() == 12
    assert config.unroll == 4


def test_an_assignment_inside_compiled_code_takes_effect(config, level, compiled):
    def function(x):
        config.unroll = 8
        level.value = 2
        return x * config.unroll + level.value

    call = compiled(function, fullgraph=False)
    for _ in range(2):
        assert call() == 10
        assert (config.unroll, level.value) == (8, 2)
        config.unroll, level.value = 1, 1


def test_a_knob_assigned_in_compiled_code_reads_back_there(level, compiled):
    def function(x):
        before = level.value
        level.value += 1
        return x * (10 * before + level.value) + (100 if level else 0)

    call = compiled(function, fullgraph=False)
    assert [call(), call(), level.value] == [101, 112, 2]
    with Context(LEVEL=5):
        assert [call(), level.value] == [156, 6]
    assert level.value == 2
