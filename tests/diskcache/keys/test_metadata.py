"""Docstrings, annotations and order count for what a library is handed, not for what is called."""

import pytest

from underlay_diskcache import memoize

PROGRAM = """
import dataclasses, pydoc
from underlay_diskcache import memoize

def tool(a: {kind} = 0):
    "{text}"

class Kit:
    def method(self):
        "{text}"

    @staticmethod
    def static():
        "{text}"

TABLE = {{"a": tool}}
PAIR = (tool,)

class Agent:
    def __init__(self):
        self.tools = [tool]

    def run(self):
        return pydoc.render_doc(self.tools[0])

def forward(function):
    return pydoc.render_doc(function)

agent, kit = Agent(), Kit()

@memoize
def f(given=TABLE["a"]):
    pydoc.plain("")
    {body}
"""
HANDED = [
    "pydoc.render_doc(tool)",
    "pydoc.render_doc(given)",
    "pydoc.render_doc(TABLE['a'])",
    "pydoc.render_doc(thing=TABLE.get('a'))",
    "pydoc.render_doc(*PAIR)",
    "pydoc.render_doc(**{'thing': tool})",
    "[pydoc.render_doc(each) for each in PAIR]",
    "list(map(pydoc.render_doc, PAIR))",
    "chosen = tool if TABLE else None; pydoc.render_doc(chosen)",
    "found = []; found.append(tool); pydoc.render_doc(found[0])",
    "first, = PAIR; pydoc.render_doc(first)",
    "forward(tool)",
    "agent.run()",
    "pydoc.render_doc(kit.method)",
    "pydoc.render_doc(Kit.static)",
    "pydoc.render_doc(Kit)",
    "pydoc.render_doc(type(kit))",
    "def inner(): '{text}'\n    pydoc.render_doc(inner)",
    "class Inner: '{text}'\n    pydoc.render_doc(Inner)",
]
CALLED = [
    "tool()",
    "given()",
    "pydoc.plain(str(tool(1)))",
    "TABLE['a']()",
    "TABLE.get('a')()",
    "[each() for each in PAIR]",
    "for name, each in TABLE.items(): each()",
    "chosen = TABLE['a']; chosen()",
    "list(map(tool, [1]))",
    "kit.method(), Kit.static(), isinstance(kit, Kit)",
    "def inner(): '{text}'\n    inner()",
]


def key(load, body, text="Search.", kind="int"):
    source = PROGRAM.format(body=body.replace("{text}", text), text=text, kind=kind)
    return load("program", source).f.key()


@pytest.mark.parametrize("body", HANDED)
def test_the_docstring_of_what_is_handed_to_a_library_counts(load, body):
    assert key(load, body) == key(load, body) != key(load, body, text="Fetch.")


@pytest.mark.parametrize("body", CALLED)
def test_the_docstring_and_annotations_of_what_is_only_called_do_not(load, body):
    assert key(load, body) == key(load, body, text="Fetch.", kind="str")


def test_explain_names_the_docstring_and_the_annotations(load):
    load("program", PROGRAM.format(body=HANDED[0], text="A.", kind="int")).f()
    edited = load("program", PROGRAM.format(body=HANDED[0], text="B.", kind="str"))
    assert sorted(edited.f.explain().reasons) == [
        "the annotations of `tool['a']` changed",
        "the docstring of `tool` changed",
    ]


def test_an_annotation_that_only_type_checkers_can_resolve_is_no_error(load):
    """From Python 3.14 on, it needs no quotes."""
    quote = "" if hasattr(lambda: None, "__annotate__") else '"'
    program = load(
        "program",
        f"""
        import dataclasses, inspect
        from underlay_diskcache import memoize

        @dataclasses.dataclass
        class Batch:
            rows: {quote}Tensor{quote} = 1

        @memoize
        def size(batch: {quote}list[Tensor]{quote}) -> {quote}Tensor{quote}:
            return inspect.isclass(Batch) and inspect.isclass(size) or batch.rows
        """,
    )
    assert program.size(program.Batch(2)) == 2
    assert program.size.explain(program.Batch(2)).hit


def test_the_order_of_methods_does_not_count_for_code_that_lists_only_its_own_attributes():
    def make(*names):
        return type("Options", (), dict.fromkeys(names, lambda self: list(vars(self))))()

    listed = memoize(lambda options: options.a())
    assert listed.key(make("a", "b")) == listed.key(make("b", "a"))
