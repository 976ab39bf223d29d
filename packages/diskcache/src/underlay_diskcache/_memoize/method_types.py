"""What type checkers are told of memoized methods. None of this exists at run time.

A checker lets a plain method override only what a plain method could be assigned to. So these are
protocols, which ask for no more than a call; `Any` as a base lets `explain` and its like pass.
"""

from typing import TYPE_CHECKING, Any, ParamSpec, Protocol, TypeVar, overload

if TYPE_CHECKING:
    P = ParamSpec("P")
    R_co = TypeVar("R_co", covariant=True)

    class TakesSelf(Protocol[P, R_co]):
        def __call__(_, /, self: Any, *args: P.args, **kwargs: P.kwargs) -> R_co: ...

    class TakesCls(Protocol[P, R_co]):
        def __call__(self, /, cls: Any, *args: P.args, **kwargs: P.kwargs) -> R_co: ...

    class Bound(Any, Protocol[P, R_co]):  # type: ignore[misc]
        def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R_co: ...

    class Method(Any, Protocol[P, R_co]):  # type: ignore[misc]
        def __call__(self, /, *args: Any, **kwargs: Any) -> R_co: ...
        @overload
        def __get__(self, instance: None, owner: Any = None, /) -> "Bound[..., R_co]": ...
        @overload
        def __get__(self, instance: object, owner: Any = None, /) -> Bound[P, R_co]: ...

    class ClassMethod(Any, Protocol[P, R_co]):  # type: ignore[misc]
        def __call__(self, /, *args: Any, **kwargs: Any) -> R_co: ...
        def __get__(self, instance: Any, owner: Any = None, /) -> Bound[P, R_co]: ...
