"""Turning a module into a config module."""

import gc
from types import ModuleType
from typing import Any, cast

from .._sources.environment import from_environment
from .._state import registry
from .._state.cell import BorrowedCell, Cell, Setting, new_class
from .._state.scope import Binding, Scope
from .._values.messages import suggestion
from .._values.option import Declaration, Rules
from .._values.printing import portable_name
from .declarations import Declarations
from .methods import ConfigModule
from .sections import SubConfigProxy

# An option may hide one of these methods, as programs had such options before the methods existed.
_MAY_BE_HIDDEN = {"add_arguments", "as_dict", "parse_args", "save_file", "sweep"}
_RESERVED = set(dir(ConfigModule)) - _MAY_BE_HIDDEN


def install_config_module(module: ModuleType, *, env_prefix: str | None = None) -> None:
    """Make the values of `module` options, and its classes and dataclass instances sections.

    Call it on the module's last line, as `install_config_module(sys.modules[__name__])`. Imports,
    functions and dunder names are left alone. With `env_prefix="MYLIB"`, every option that names
    no variable gets one, such as `MYLIB_TRITON_CUDAGRAPHS`. Variables are read now.

    ```python
    unroll = 4

    class triton:
        cudagraphs = False

    install_config_module(sys.modules[__name__], env_prefix="MYLIB")
    ```
    """
    if not isinstance(module, ModuleType) or isinstance(module, SubConfigProxy):
        raise TypeError(f"expected a module, such as sys.modules[__name__], got {module!r}")
    # Installing makes many objects and no garbage. Collections would add a third to a large one.
    was_collecting = gc.isenabled()
    if was_collecting:  # Otherwise this could undo another thread's `enable`, and for good.
        gc.disable()
    try:
        _install(module, env_prefix)
    finally:
        if was_collecting:
            gc.enable()


def _install(module: ModuleType, env_prefix: str | None) -> None:
    name = portable_name(module.__name__)
    found = Declarations(module, env_prefix)
    earlier = module.__scope__.bindings if isinstance(module, ConfigModule) else {}
    # A reload gives the module a new spec. Without one, a second call adds to the first.
    kept = earlier if getattr(type(module), "__installed_spec__", None) is module.__spec__ else {}
    _check_names(name, found)

    # Whatever can fail comes first, so that a bad declaration or variable changes nothing.
    bindings: dict[str, Binding] = dict(kept)
    rules: dict[Cell, Rules] = {}
    for key, declared in found.options.items():
        if not declared.alias_of:
            if declared.stored_in:
                cell: Cell = BorrowedCell(name, key, declared.stored_in)
            elif key in earlier and not earlier[key].declared.alias_of:
                cell = earlier[key].cell
            else:
                cell = Cell(name, key)
            rules[cell] = Rules(f"{name}.{key}", declared, found.kinds[key])
            bindings[key] = Binding(f"{name}.{key}", cell, declared)
    aliases = {key: declared for key, declared in found.options.items() if declared.alias_of}
    for key, declared in aliases.items():
        bindings[key] = Binding(f"{name}.{key}", _target(name, key, aliases, bindings), declared)
    overrides = _read_environment([bindings[key] for key in found.options], rules)

    for cell in rules:
        cell.define(rules[cell], overrides.pop(cell, None))
    for cell, setting in overrides.items():  # Options elsewhere, set through an alias.
        if cell.initial.source == "default":
            unassigned, cell.initial = cell.shared is cell.initial, setting
            cell.share(setting if unassigned else cell.shared)
    _build(module, Scope(name, "", bindings), found.sections)
    type(module).__installed_spec__ = module.__spec__  # type: ignore[attr-defined]
    registry.modules[name] = module
    registry.declare(name, name, module)


def _check_names(module: str, found: Declarations) -> None:
    for name in (*found.options, *found.sections):
        if name in _RESERVED:
            raise ValueError(f"{module}.{name} is named like a method of a config; rename it")
    readers: dict[str, str] = {}
    for name, declared in found.options.items():
        if declared.env in found.generated and readers.setdefault(declared.env, name) != name:
            raise ValueError(
                f"{module}.{readers[declared.env]} and {module}.{name} would both read "
                f"${declared.env}; give one of them Option(..., env=...)"
            )


def _target(
    module: str, key: str, aliases: dict[str, Declaration], bindings: dict[str, Binding]
) -> Cell:
    """The cell at the end of a chain of aliases."""
    chain = [key]
    while chain[-1] in aliases:
        wanted = str(aliases[chain[-1]].alias_of).removeprefix(f"{module}.")
        beside = f"{chain[-1].rpartition('.')[0]}.{wanted}"
        if beside != chain[-1] and (beside in bindings or beside in aliases):
            wanted = beside
        if wanted in chain:
            raise ValueError(f"{module}: aliases form a circle: {' -> '.join([*chain, wanted])}")
        chain.append(wanted)
    if chain[-1] in bindings:
        return bindings[chain[-1]].cell
    parts = chain[-1].split(".")
    for split in range(1, len(parts)):
        other = registry.find_module(".".join(parts[:split]))
        if other and (binding := other.__scope__.bindings.get(".".join(parts[split:]))):
            return cast(Cell, binding.cell)
    raise ValueError(
        f"{module}.{key} is an alias of {chain[-1]!r}, which is not an option of an installed "
        f"config module{suggestion(chain[-1], bindings)}"
    )


def _read_environment(bindings: list[Binding], rules: dict[Cell, Rules]) -> dict[Cell, Setting]:
    settings = {}
    # An option's own variable comes last, and so wins over that of an alias.
    for binding in sorted(bindings, key=lambda binding: not binding.declared.alias_of):
        cell = binding.cell
        setting = from_environment(rules.get(cell) or cell.rules, binding.declared.env)
        if setting:
            settings[binding.use()] = setting
    return settings


def _build(holder: ModuleType, scope: Scope, sections: dict[str, dict[str, Any]]) -> None:
    """Give a module or section its options, and the same to each section in it.

    `sections` has the members that are not options, by the dotted name from `holder`.
    """
    namespace: dict[str, Any] = vars(holder)
    base = SubConfigProxy if scope.path else ConfigModule
    earlier = getattr(type(holder), "__sections__", {})
    cls = new_class(base, scope.label, has_fallback="__getattr__" in namespace)
    direct = {name: binding for name, binding in scope.bindings.items() if "." not in name}
    cls.__scope__ = scope
    cls.__cache_ignore__ = frozenset(name for name in direct if not direct[name].cell.hashed)
    for name, binding in direct.items():
        if binding.declared.deprecated:
            setattr(cls, name, property(binding.read))
        else:
            binding.cell.show_in(cls, name)
    object.__setattr__(holder, "__class__", cls)
    for name, value in sections.get("", {}).items():
        if isinstance(value, property):
            setattr(cls, name, value)
        elif isinstance(value, (classmethod, staticmethod)):
            namespace[name] = value.__get__(None, holder)  # type: ignore[call-overload]
        else:
            namespace[name] = value
    for name in (*scope.bindings, *earlier):
        namespace.pop(name, None)
    bindings = _by_section({name: b for name, b in scope.bindings.items() if "." in name})
    inner = _by_section({name: members for name, members in sections.items() if name})
    cls.__sections__ = {}
    for name in {**inner, **bindings}:
        # The same object after a reload, for those who imported it by name.
        section = earlier.get(name) or ModuleType(f"{holder.__name__}.{name}")
        path = f"{scope.path}.{name}".lstrip(".")
        _build(section, Scope(scope.module, path, bindings.get(name, {})), inner.get(name, {}))
        namespace[name] = cls.__sections__[name] = section


def _by_section(items: dict[str, Any]) -> dict[str, dict[str, Any]]:
    groups: dict[str, dict[str, Any]] = {}
    for name, item in items.items():
        section, _, rest = name.partition(".")
        groups.setdefault(section, {})[rest] = item
    return groups
