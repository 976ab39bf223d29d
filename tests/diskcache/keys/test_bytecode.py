"""The digest of code, on the standard library's own source as a corpus."""

import ast
import inspect
from importlib import import_module
from types import CodeType

import pytest

from tests.support import run_code
from underlay_diskcache._keys.bytecode import code_digest
from underlay_diskcache._keys.symbols import Read, symbols_of

MODULES = ["textwrap", "asyncio.tasks", "json.decoder", "contextlib", "dataclasses", "shlex"]


def functions(source):
    """The code of a module's functions and methods, without the functions nested in those."""

    def within(code):
        for each in code.co_consts:
            if isinstance(each, CodeType):
                yield from [each] if each.co_flags & inspect.CO_OPTIMIZED else within(each)

    return sorted(within(compile(source, "<test>", "exec")), key=lambda code: code.co_qualname)


def digest(source):
    return code_digest(functions(source)[0])


def without_docstrings(source):
    tree = ast.parse(source)
    for node in ast.walk(tree):
        is_definition = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
        if is_definition and ast.get_docstring(node):
            node.body = node.body[1:] or [ast.Pass()]
    return ast.unparse(tree)


def on_one_line(source):
    tree = ast.parse(source)
    for function in ast.walk(tree):
        is_function = isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef)
        for node in ast.walk(function) if is_function else ():
            if hasattr(node, "lineno"):
                node.lineno = node.end_lineno = function.lineno
                node.col_offset = node.end_col_offset = 0
    return tree


@pytest.mark.parametrize("module", MODULES)
@pytest.mark.parametrize("rewrite", [without_docstrings, on_one_line])
def test_layout_and_docstrings_leave_real_code_its_digest(module, rewrite):
    source = inspect.getsource(import_module(module))
    pairs = list(zip(functions(source), functions(rewrite(source)), strict=True))
    assert len(pairs) > 5
    assert [a.co_qualname for a, b in pairs if code_digest(a) != code_digest(b)] == []


BODIES = [
    "return a",
    "return b",
    "return a.x",
    "return a.x()",
    "return a(b)",
    "return a(b())",
    "return a()(b)",
    "return a(), b",
    "return a, b()",
    "return a(x=b)",
    "return a(y=b)",
    "return a(*b)",
    "return a(**b)",
    "return a < b",
    "return a <= b",
    "return a is b",
    "return a is not b",
    "return a and b or 1",
    "return a and (b or 1)",
    "return (a or b) and 1",
    "return a or b and 1",
    "return 1 if a else 2",
    "return 2 if a else 1",
    "return 1 if a is None else 2",
    "return 1 if a is not None else 2",
    "return 1",
    "return 1.0",
    "return True",
    "return '1'",
    "return b'1'",
    "return (1,)",
    "return [1]",
    "return a in {1, 2}",
    "return a in (1, 2)",
    "return f'{a}'",
    "return f'{a!r}'",
    "return f'{a:3}'",
    "yield a",
    "return super().x",
    "return super(a, b).x",
    "for x in a:\n  if x: break\n  b()",
    "for x in a:\n  if x: continue\n  b()",
    "for x in a:\n  if x: b()",
    "while True: pass",
    "while a: pass",
    "a()\n try: b()\n except E: pass",
    "try: a(); b()\n except E: pass",
    "try: a()\n except E: pass\n else: b()",
    "try: a()\n except E: pass\n b()",
    "try: a()\n finally: b()",
    "with a: b()",
    "with a: pass\n b()",
    "raise a",
    "raise a from b",
]


def test_code_that_behaves_differently_has_another_digest():
    assert len({digest(f"def f(a, b):\n {body}") for body in BODIES}) == len(BODIES)


def test_signatures_count():
    signatures = ["a, b", "b, a", "a, /, b", "a, *, b", "a, *b", "a, **b"]
    assert len({digest(f"def f({each}): return 1") for each in signatures}) == len(signatures)


def test_a_function_with_hundreds_of_constants_survives_a_docstring():
    body = "".join(f"\n if a == {n}: return b.x{n}" for n in range(300))
    assert digest(f"def f(a, b):{body}") == digest(f"def f(a, b):\n 'Text.'{body}")


def test_attribute_chains_are_read_from_nested_code_too():
    (code,) = functions("def f(x): return [config.a.b + y for y in x], lambda: other.g()")
    assert symbols_of(code).globals == [Read("config", ("a", "b")), Read("other", ("g",))]


def test_on_a_newer_python_a_function_runs_uncached_with_a_warning():
    script = """
        import sys
        import underlay_diskcache._cache, underlay_diskcache._keys.bytecode as bytecode
        from importlib import reload
        from unittest import mock
        with mock.patch("sys.version_info", (3, 99, 0)):
            reason = reload(bytecode).UNKNOWN_PYTHON
        sys.modules["underlay_diskcache._keys.keyer"].UNKNOWN_PYTHON = reason
        from underlay_diskcache import memoize
        whole, each = memoize(lambda: print("ran")), memoize(lambda xs: [print("ran")], each="xs")
        whole(), whole()
        each([[1]]), each([[1]])
    """
    done = run_code(script)
    assert done.stdout.split() == ["ran"] * 4
    assert done.stderr.count("RuntimeWarning") == done.stderr.count("this is cpython 3.99") == 2


@pytest.mark.parametrize("module", [*MODULES, "argparse", "typing", "asyncio.base_events"])
def test_the_flow_of_real_code_can_be_traced(module):
    flows = [symbols_of(code).flow for code in functions(inspect.getsource(import_module(module)))]
    assert all("self" in flow.used for flow in flows if "self" in flow.passed)
    assert any(flow.used - flow.passed for flow in flows) and any(flow.passed for flow in flows)
