"""Following code: what each function and class holds, and so on to all that they reach."""

import dataclasses
import functools
import inspect
import os
import sys
from abc import ABCMeta, get_cache_token
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType, ModuleType
from typing import Any, TypeVar

from .._libraries.registry import hook_for, loaded
from .definitions import (
    LRU_CACHE,
    Transparent,
    annotations_of,
    exported_name,
    holds_users_code,
    is_definition,
    is_exported,
    is_mutable,
    is_native,
    is_opaque,
    look_up,
    name_of,
    owner_of,
    see_through,
    unwrapped,
)
from .ignore import NOTHING, Paths, below, walking
from .installed import library_named
from .metadata import HANDED, reads_metadata
from .namespaces import Resolver, add_namespace
from .plan import Draft, Plan, scope_of
from .queries import query_calls
from .symbols import symbols_of
from .tokens import ATOMS

# What describes a definition, or is derived from the rest, or appears once it is used or pickled.
# `metadata.py` adds the descriptions where they can be seen.
_DESCRIPTIONS = "__module__ __qualname__ __doc__ __type_params__ __signature__ __annotate__"
_FUNCTION_NOISE = frozenset(f"{_DESCRIPTIONS} __name__ __annotations__ cache_parameters".split())
_COMPILER_MARKS = ("_torchdynamo_", "__dynamo_")
_CLASS_NOISE = frozenset(
    f"""
    {_DESCRIPTIONS} __dict__ __weakref__ __firstlineno__ __static_attributes__ __slotnames__
    __abstractmethods__ _abc_impl __dataclass_params__ __parameters__ __orig_bases__
    __protocol_attrs__ _is_protocol __non_callable_proto_members__ _value2member_map_
    _hashable_values_ _unhashable_values_ _unhashable_values_map_ _new_member_ _use_args_
    _value_repr_ __new_member__ _backward_cls __annotate_func__ __annotations_cache__
    __classdictcell__
    """.split()
)
_SPARE_PLANS = 4096


class Planner:
    """Keeps the plans of the definitions that one function's calls have met.

    `scope` is what the function ignores, and `home` is the file of its source.
    """

    def __init__(self, scope: Paths, home: str | None = None) -> None:
        self.scope = scope
        self.home = home
        self._plans: dict[object, Plan] = {}
        self._limit = _SPARE_PLANS

    def current(self, root: Any) -> tuple[Plan, tuple[Any, ...]]:
        """Return a plan that holds now for a definition or a tuple of them, and its live values."""
        identity = tuple(map(id, root)) if type(root) is tuple else id(root)
        plan = self._plans.get(identity)
        if plan is not None and (values := plan.read()) is not None:
            return plan, values
        plan, values = make_plan(root, self.scope)
        if not any(map(_is_short_lived, root if type(root) is tuple else [root])):
            self._plans[identity] = plan
        return plan, values

    def trim(self, in_use: list[Plan]) -> None:
        """Drop the plans of code that was made at run time, if they have piled up."""
        if len(self._plans) > self._limit:
            needed = set(map(id, in_use))
            self._plans = {
                identity: plan
                for identity, plan in self._plans.copy().items()
                if id(plan) in needed or look_up(*name_of(plan.root)) is plan.root
            }
            self._limit = 2 * len(self._plans) + _SPARE_PLANS


def _is_short_lived(definition: Any) -> bool:
    """Tell a closure that holds data, which may be large and is seldom seen again."""
    if type(definition) is not FunctionType or "<" not in definition.__qualname__:
        return False
    held = [*(definition.__defaults__ or ()), *(definition.__kwdefaults__ or {}).values()]
    try:
        held += [cell.cell_contents for cell in definition.__closure__ or ()]
    except ValueError:  # A cell is still empty.
        return True
    return any(sys.getsizeof(each) > 1000 if type(each) in ATOMS else True for each in held)


def make_plan(root: Any, scope: Paths) -> tuple[Plan, tuple[Any, ...]]:
    """Read all that `root` reaches. Return the plan, and its live values as they are now."""
    for _ in range(2):  # An import in one helper can change what an earlier one saw.
        draft = Draft(root)
        for each in root if type(root) is tuple else [root]:
            draft.refer(each, scope)
        while draft.pending:
            definition, draft.scope = draft.pending.popleft()
            _add_definition(draft, definition)
        plan = draft.finish()
        if plan.read() is not None:
            break
    return plan, tuple(draft.values)


def _add_definition(draft: Draft, definition: Any) -> None:
    if (inner := see_through(definition)) is not None:
        _add_wrapper(draft, definition, inner)
        return
    library = owner_of(definition)
    draft.use(library)
    if library and not (walking(library.top) in draft.scope and _is_python(definition)):
        if issubclass(type(definition), type):
            _add_library_class(draft, definition)
        elif isinstance(definition, FunctionType):
            draft.use(library_named(definition.__module__))
            if not is_exported(definition):
                _add_library_closure(draft, definition)
            elif (name := exported_name(definition))[-1] != 0:  # Else ours, and once a class.
                draft.plan.parts.append((f"wrapper {definition.__qualname__}", name))
    else:
        draft.plan.definitions.append(definition)
        if isinstance(definition, ModuleType):
            add_namespace(draft, vars(definition))
        elif isinstance(definition, type):
            _add_class(draft, definition)
        else:
            _add_function(draft, definition)


def _is_python(definition: Any) -> bool:
    if isinstance(definition, type):
        return not is_native(definition)
    return isinstance(definition, FunctionType | ModuleType)


def _add_wrapper(draft: Draft, wrapper: Any, inner: Any) -> None:
    name = name_of(wrapper)[1]
    draft.scope |= scope_of(wrapper)
    if isinstance(wrapper, Transparent):
        draft.ignored_defaults[id(inspect.unwrap(inner))] = wrapper._ignore.arguments
        if wrapper._version is not None:
            draft.add(f"version {name}", wrapper._version)
        if wrapper._policy is not None:
            draft.add(f"policy {name}", wrapper._policy)
        # An entry keeps the expiry that it was stored with, so a new `ttl` must not find it.
        if wrapper._ttl is not None and wrapper is draft.plan.root:
            draft.add(f"ttl {name}", wrapper._ttl)
    elif isinstance(wrapper, LRU_CACHE) and holds_users_code(inner):
        draft.plan.cached_helpers.append((wrapper, draft.scope))
    if is_opaque(wrapper):
        _add_name(draft, wrapper)
        return
    if not is_definition(inner):
        draft.add(f"function {name}", inner)
    _add_attributes(draft, wrapper)


def _add_name(draft: Draft, memoized: Any) -> None:
    """Key a function under `code=False`: by its name, and the arguments that it holds already."""
    module, name = name_of(memoized)
    inner = unwrapped(memoized)
    function = inspect.unwrap(inner)
    if module == "__main__":  # Any script may have a function of this name.
        script = getattr(function, "__globals__", {}).get("__file__", "")
        module += f" {os.path.basename(script)}"
    draft.plan.parts.append((f"name {name}", module))
    if isinstance(inner, functools.partial):
        draft.add(f"function {name}", (inner.args, inner.keywords))
    elif not is_definition(inner):
        draft.add(f"function {name}", getattr(inner, "__self__", inner))
    if isinstance(function, FunctionType):
        # The memoized function's own defaults are among its arguments, and only need watching.
        _add_defaults(draft, function, counted=memoized is not draft.plan.root)


def _add_function(draft: Draft, function: FunctionType) -> None:
    plan, name, code = draft.plan, function.__qualname__, function.__code__
    symbols = symbols_of(code)
    kind = "method" if "." in name.rpartition("<locals>.")[2] else "helper"
    if isinstance(plan.root, Transparent) and name == name_of(plan.root)[1]:
        kind = "function"
    draft.guards.same(f"{draft.guards.name(function)}.__code__", code)
    plan.parts.append((f"{kind} {name}", (symbols.digest, function.__name__)))
    plan.names |= symbols.names
    plan.texts |= symbols.texts
    plan.flows.append((function, symbols.flow))
    plan.lists_attributes |= symbols.flow.lists_attributes
    plan.queries += ((function, call) for call in query_calls(function))
    _add_defaults(draft, function)
    _add_attributes(draft, function)
    Resolver(draft, function).add(symbols)


def _add_defaults(draft: Draft, function: FunctionType, counted: bool = True) -> None:
    guards, code = draft.guards, function.__code__
    positional, keyword = function.__defaults__, function.__kwdefaults__
    # Reading either is an audit event, which is slow once inputs have been recorded.
    if code.co_argcount or positional:
        guards.same(f"{guards.name(function)}.__defaults__", positional)
    if code.co_kwonlyargcount or keyword:
        guards.same(f"{guards.name(function)}.__kwdefaults__", keyword)
    names = reversed(code.co_varnames[: code.co_argcount])
    defaults = dict(zip(names, reversed(positional or ()), strict=False))
    if keyword is not None:
        guards.require(f"len({guards.name(keyword)}) == {len(keyword)}")
        for name, value in list(keyword.items()):
            guards.same(guards.item(keyword, name), value)
            defaults[name] = value
    ignored = draft.ignored_defaults.get(id(function), NOTHING) | below(
        draft.scope, function.__name__
    )
    for name, value in defaults.items() if counted else ():
        label = f"default {function.__qualname__}({name})"
        draft.add(label, value, skip=below(ignored, name))


def _add_attributes(draft: Draft, function: Any) -> None:
    guards, attributes = draft.guards, getattr(function, "__dict__", None)
    if attributes is None:
        return
    current = f"{guards.name(function)}.__dict__"
    guards.require(f"len({current}) == {len(attributes)}" if attributes else f"not {current}")
    qualname = name_of(function)[1]
    ignored = below(draft.scope, qualname.rpartition(".")[2])
    for name, value in sorted(attributes.copy().items()):
        # A wrapper reaches what it wraps through its closure, unless it asks for `__wrapped__`.
        is_noise = name in _FUNCTION_NOISE or name.startswith(_COMPILER_MARKS)
        if not is_noise and (name != "__wrapped__" or name in draft.plan.names):
            label, at = f"attribute {qualname}.{name}", f"{current}[{name!r}]"
            draft.add(label, value, at, below(ignored, name))


def _add_library_closure(draft: Draft, function: Any) -> None:
    """Key a function that a library made to order, as its decorators do around the user's."""
    name, code = function.__qualname__, function.__code__
    draft.plan.parts.append((f"wrapper {name}", code.co_qualname))
    if code.co_qualname.startswith("singledispatch."):
        draft.add(f"attribute {name}.registry", function.registry)
    elif str(function.__globals__.get("__name__")).startswith("torch._dynamo") and (
        source := getattr(function, "_torchdynamo_orig_callable", None)
    ):
        draft.add(f"attribute {name}.__wrapped__", source)
    else:
        draft.plan.parts.append((f"wrapper {name}", symbols_of(code).digest))
        _add_defaults(draft, function)
        before = len(draft.plan.held)
        Resolver(draft, function).add_closure()
        if reads_metadata(owner_of(function)):
            draft.plan.held += [(HANDED, each) for _, each in draft.plan.held[before:]]


def _add_library_class(draft: Draft, cls: type) -> None:
    """Key the methods that the user has assigned to a library's class, if there are any."""
    for base in cls.__bases__:
        draft.refer(base, draft.scope)
    if is_mutable(cls):
        attributes = vars(cls).copy()
        before = draft.guards.name(tuple(attributes.values()))
        draft.guards.require(f"tuple({draft.guards.name(vars(cls))}.values()) == {before}")
        for name, value in attributes.items():
            if holds_users_code(value):
                draft.add(f"attribute {cls.__qualname__}.{name}", value)


def _add_class(draft: Draft, cls: type) -> None:
    if finish_class := hook_for(cls, "finish_class"):
        finish_class(cls)
    guards, namespace, qualname = draft.guards, vars(cls), cls.__qualname__
    draft.add(f"class {qualname}", cls.__bases__, f"{guards.name(cls)}.__bases__")
    draft.add(f"class {qualname}", type(cls))
    if cls.__name__ not in (qualname, qualname.rpartition(".")[2]):
        draft.add(f"attribute {qualname}.__name__", cls.__name__)
    if isinstance(cls, ABCMeta):
        guards.require(f"{guards.name(get_cache_token)}() == {get_cache_token()}")
        if registered := _virtual_subclasses(cls):
            draft.add(f"subclasses {qualname}", registered)
    annotations = annotations_of(cls)  # First, as it can leave a cache in the class.
    attributes = namespace.copy()
    # The names, since one can go as another comes.
    guards.require(f"tuple({guards.name(namespace)}) == {guards.name(tuple(attributes))}")
    attributes["__annotations__"] = attributes.get("__annotations__", annotations)
    if any(map(_has_arguments, generic := attributes.get("__orig_bases__", ()))):
        draft.add(f"attribute {qualname}.__orig_bases__", generic)
    ignored = below(draft.scope, cls.__name__)
    for name, value in sorted(attributes.items()):  # cloudpickle does not keep their order.
        is_slot = isinstance(value, MemberDescriptorType | GetSetDescriptorType)
        if name in _CLASS_NOISE or is_slot or _is_derived(cls, name, value):
            continue
        label, at = f"attribute {qualname}.{name}", guards.item(namespace, name)
        if name in ("__annotations__", "__dataclass_fields__") and isinstance(value, dict):
            # Fixed with the class, so they need not be walked on each call.
            if name in namespace:
                guards.same(at, value)
            if value:
                draft.add(label, tuple((key, _declared(v)) for key, v in value.items()))
        else:
            draft.add(label, value, at, below(ignored, name))


def _virtual_subclasses(cls: type) -> tuple[type, ...]:
    """Return the classes given to `cls.register`. CPython 3.11 to 3.14 tell it only privately."""
    references = sys.modules["_abc"]._get_dump(cls)[0]
    return tuple(sorted(filter(None, (each() for each in references)), key=name_of))


def _has_arguments(base: Any) -> bool:
    """Tell `Base[int]` from `Base` and `Generic[T]`, which say no more than `__bases__` does."""
    return any(type(each) is not TypeVar for each in getattr(base, "__args__", ()))


def _is_derived(cls: type, name: str, value: Any) -> bool:
    """Tell whether a library made an attribute from the rest, in a way that differs by process."""
    if name == "__init__":  # A protocol's subclass copies the one that it inherits, on first use.
        inherited = (vars(base)[name] for base in cls.__mro__[1:] if name in vars(base))
        real = (i for i in inherited if getattr(i, "__name__", "") != "_no_init_or_replace_init")
        return value is next(real)
    if name == "__hash__":  # attrs writes the hash of a string into its code.
        return type(value) is FunctionType and value.__code__.co_filename.startswith("<attrs")
    # A library puts its name in the attributes that it adds, as in `__pydantic_validator__`.
    is_derived = name.startswith("__") and next(loaded("is_derived", name.split("_")[2]), None)
    return bool(is_derived and is_derived(name, value))


def _declared(field: Any) -> Any:
    if not isinstance(field, dataclasses.Field):
        return field
    defaults = (field.default, field.default_factory)
    absent = type(dataclasses.MISSING)  # cloudpickle makes another of it.
    given = tuple(() if isinstance(each, absent) else (each,) for each in defaults)
    return (given, field.init, field.repr, field.compare, tuple(field.metadata.items()))
