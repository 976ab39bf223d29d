"""pydantic's models: their fields and validators, without the schemas that it builds from them."""

import operator
import re
from contextlib import suppress
from typing import Any

from .protocol import GENERAL, Describer, Fields, Noise, words

# Each is made from the fields, validators and settings, which count. Most hold addresses.
_DERIVED = words("""
    complete computed_fields core_schema custom_init extra_info fields_complete parent_namespace
    post_init root_model serializer setattr_handlers validator
""")


def finish_class(cls: Any) -> None:
    """Resolve a model's forward references, which its first use would otherwise do."""
    if vars(cls).get("__pydantic_complete__") is False and hasattr(cls, "model_rebuild"):
        with suppress(Exception):  # Its first use will raise this.
            cls.model_rebuild(raise_errors=False, _parent_namespace_depth=0)


def is_derived(name: str, value: Any) -> bool:
    """Tell whether an attribute of a model's class says nothing that the others do not."""
    if name == "__pydantic_decorators__":
        return not any(getattr(value, kind) for kind in value.__dataclass_fields__)
    if name == "__pydantic_generic_metadata__":
        return not value["args"]
    return name.removeprefix("__pydantic_").rstrip("_") in _DERIVED


def _without_addresses(schema: Any) -> Any:
    if type(schema) is list or type(schema) is tuple:
        return type(schema)(map(_without_addresses, schema))
    if type(schema) is not dict:
        return schema
    return {
        name: re.sub(r":\d+", "", part)
        if name in ("ref", "schema_ref") and type(part) is str
        else _without_addresses(part)
        for name, part in schema.items()
    }


def _adapter(adapter: Any) -> Fields | None:
    """A schema refers to classes by their addresses. The validator is made from it alone."""
    schema = vars(adapter).get("core_schema")
    if type(schema) is not dict or "'ref'" not in repr(schema):
        return None
    return {"type": adapter._type, "config": adapter._config, "schema": _without_addresses(schema)}


def _private(attribute: Any) -> Fields | None:
    """Its first use notes what the signature of its factory is."""
    note = "_default_factory_takes_validated_data"
    return {GENERAL: True, note: None} if hasattr(attribute, note) else None


DESCRIBERS: dict[str, Describer] = {
    "pydantic.ModelPrivateAttr": _private,
    "pydantic.TypeAdapter": _adapter,
}
NOISE: Noise = {"pydantic.Decorator": {"cls_ref": "the address of the class"}}


def reduce(value: Any) -> tuple[Any, ...] | None:
    """Pickle `Model[T]`, as in the result of OpenAI's `parse()`, which no module has by name."""
    generic = vars(value).get("__pydantic_generic_metadata__") if isinstance(value, type) else None
    if generic and generic["origin"]:
        return operator.getitem, (generic["origin"], generic["args"])
    return None
