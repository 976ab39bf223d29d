"""`Generic` and `T`, without the cost of importing `typing`.

That import alone takes several times as long as this whole package, so every module here keeps
its annotations for type checkers and imports the heavier standard modules where it uses them.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Generic, TypeVar

    T = TypeVar("T")
else:
    T = object

    class Generic:
        __class_getitem__ = classmethod(type(list[int]))


__all__ = ["Generic", "T"]
