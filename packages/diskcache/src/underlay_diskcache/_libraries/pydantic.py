"""pydantic's models: their fields and validators, without the schemas that it builds from them."""

import operator
from typing import Any

from .protocol import Noise, words

# Each is made from the fields, validators and settings, which count. Most hold addresses.
_DERIVED = words("""
    complete computed_fields core_schema custom_init extra_info fields_complete parent_namespace
    post_init root_model serializer setattr_handlers validator
""")


def is_derived(name: str, value: Any) -> bool:
    """Tell whether an attribute of a model's class says nothing that the others do not."""
    if name == "__pydantic_decorators__":
        return not any(getattr(value, kind) for kind in value.__dataclass_fields__)
    if name == "__pydantic_generic_metadata__":
        return not value["args"]
    return name.removeprefix("__pydantic_").rstrip("_") in _DERIVED


NOISE: Noise = {"pydantic.Decorator": {"cls_ref": "the address of the class"}}


def reduce(value: Any) -> tuple[Any, ...] | None:
    """Pickle `Model[T]`, as in the result of OpenAI's `parse()`, which no module has by name."""
    generic = vars(value).get("__pydantic_generic_metadata__") if isinstance(value, type) else None
    if generic and generic["origin"]:
        return operator.getitem, (generic["origin"], generic["args"])
    return None
