# ruff: noqa: UP006, UP007, UP035, UP045
import collections.abc
import sys
import textwrap
from typing import Annotated, Callable, Dict, List, Literal, Optional, TypedDict, Union, Unpack

import pytest

from underlay_patching import (
    KWARGS_TYPE,
    PatchError,
    PatchWarning,
    canonicalize_annotation,
    check,
    patch,
    process_return,
)


class Options(TypedDict):
    depth: int


class Cache: ...


Tree = Union[int, List["Tree"]]


def typed(annotation):
    def function(x: annotation): ...

    return function


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (List[int], list[int]),
        (List, list),
        (Optional[int], int | None),
        (Union[int, str], Union[str, int]),
        (Dict[str, Optional[List[int]]], "dict[str, None | list[int]]"),
        (Optional["int"], "Optional[int]"),
        (Union["int | str", None], int | str | None),
        (Callable[[int], List[str]], collections.abc.Callable[[int], list[str]]),
        (Literal["a", "b"], Literal["b", "a"]),
        (Annotated[int, []], int),
        (Unpack[Options], KWARGS_TYPE),
        ("Unpack[NotImported]", KWARGS_TYPE),
    ],
)
def test_two_spellings_of_a_type_are_equal(left, right):
    assert len({canonicalize_annotation(left), canonicalize_annotation(right)}) == 1
    assert check(typed(left), typed(right), annotations=True)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (list[int], list[str]),
        (int, Optional[int]),
        (tuple[int, str], tuple[str, int]),
        (Literal[1], Literal[True]),
        (Literal["int"], int),
        (Unpack[tuple[int]], KWARGS_TYPE),
        ("NotImported", int),
        (Cache, type("Cache", (), {})),
    ],
)
def test_different_types_are_refused_only_when_asked(left, right):
    verdict = check(typed(left), typed(right), annotations=True)
    assert "the type of 'x'" in verdict.problems[0] and verdict.example is None
    assert check(typed(left), typed(right))


def test_a_missing_annotation_matches_any():
    assert check(typed(int), lambda x: 0, annotations=True)
    assert check(lambda x: 0, typed(int), annotations=True)


def test_strings_resolve_where_they_were_written_or_else_match_by_name(modules):
    late = modules(late_types="def f(x: 'cache_utils.Cache | None'): ...")("late_types")
    assert check(typed("Optional[Cache]"), typed(Cache | None), annotations=True)
    assert check(late.f, typed(Cache | None), annotations=True)
    assert not check(late.f, typed(Cache), annotations=True)
    assert check(typed(Tree), typed(Tree), annotations=True)
    assert check(typed("any text at all!"), typed("any text at all!"), annotations=True)


def test_the_result_and_the_variadic_parameters_count():
    def old(**kwargs: int) -> tuple[int, int]: ...
    def new(**others: str) -> tuple[int, int, int]: ...

    assert len(check(old, new, annotations=True).problems) == 2


def test_names_that_exist_only_for_type_checkers_do_not_stop_a_check_or_a_patch(modules):
    source = """
        import dataclasses, functools, typing
        if typing.TYPE_CHECKING:
            from somewhere import Cache

        def f(x: Cache | None = None) -> list[Cache]: return "old"
        @functools.wraps(f)
        def g(x: Cache | None = None) -> list[Cache]: return "new"
        def h(x: typing.Optional[Cache] = None, *, y: typing.Gone = 0): return "new"
        @dataclasses.dataclass
        class Output:
            cache: Cache = None
    """
    future = "" if sys.version_info >= (3, 14) else "from __future__ import annotations"
    lib = modules(lib=future + textwrap.dedent(source))("lib")
    assert check(lib.f, lib.h, annotations=True) and check(lib.Output, lib.Output, annotations=True)
    assert check(typed(Cache | None), lib.f, annotations=True)
    assert not check(lambda x: 0, lib.Output)
    assert "the type of 'x'" in str(check(typed(int), lib.h, annotations=True))
    with pytest.warns(PatchWarning, match="has no 'gone'"):
        assert process_return(lib.Output, {"cache": 1, "gone": 2}).cache == 1
    with (
        patch(lib, "f", lib.g) as handle,
        pytest.raises(PatchError, match="'old'"),
        handle.verify(),
    ):
        assert lib.f() == "new"
