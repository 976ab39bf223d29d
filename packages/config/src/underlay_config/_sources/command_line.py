"""Options on the command line, alone or within the user's argparse parser.

The arguments are read here and not by argparse, which has no `a.b=value`, takes `-1e-3` for a flag,
and is slow to import and to set up. It writes the help and the errors.
"""

import functools
import operator
import sys
from collections.abc import Container, Iterable
from enum import Enum
from types import NoneType
from typing import Any

from .._state.cell import Cell, Setting
from .._state.scope import Scope, assign_all
from .._values.data import path_class
from .._values.messages import suggestion, warn
from .._values.option import Rules
from .._values.parsing import from_text
from .._values.printing import brief
from .._values.types import name_of
from .environment import read_text

_USAGE = "%(prog)s [-h] [--config FILE]... [--NAME VALUE | NAME=VALUE]..."
_TAKEN = ("config", "help")  # Options with these names are set as `name=value`.
_MISTAKES = (ImportError, KeyError, OSError, TypeError, ValueError)


class _Arguments:
    """A command line, split into files, options and the rest."""

    def __init__(self, scope: Scope, argv: Any, takes_value: Container[str] = ()) -> None:
        """`takes_value` has the flags of the user's own whose next word is theirs."""
        if isinstance(argv, (str, bytes)):
            raise TypeError(f"expected a list of arguments, got {argv!r}; use shlex.split()")
        self._scope = scope
        self._given: list[tuple[str, str | None, str | None]] = []  # As typed, option, and text.
        self.rest: list[str] = []
        words = list(map(str, sys.argv[1:] if argv is None else argv))[::-1]
        while words:
            word = words.pop()
            if word == "--":
                self.rest += [word, *reversed(words)]
                break
            if not self._take(word, words):
                self.rest.append(word)
                if word in takes_value and words and not words[-1].startswith("-"):
                    self.rest.append(words.pop())

    def _take(self, word: str, words: list[str]) -> bool:
        typed, equals, text = word.partition("=")
        name, is_flag = _name(typed), typed.startswith("--")
        following = words[-1] if words and not words[-1].startswith("--") else None
        if is_flag and name == "config":
            self._given.append((typed, None, text if equals else following and words.pop()))
        elif name not in self._scope.bindings or (is_flag and name in _TAKEN):
            section, dot, last = name.rpartition(".")
            names = (name.removeprefix("no_"), section + dot + last.removeprefix("no_"))
            negated = next((n for n in names if n != name and _is_switch(self._scope, n)), None)
            if negated is None or equals or not is_flag:
                return False
            self._given.append((typed, negated, "false"))
        elif equals:
            self._given.append((typed, name, text))
        elif not is_flag:
            return False
        elif _is_switch(self._scope, name) and not self._is_value(name, following):
            self._given.append((typed, name, "true"))
        else:
            self._given.append((typed, name, None if following is None else words.pop()))
        return True

    def _is_value(self, name: str, word: str | None) -> bool:
        """Whether the word after a switch is its value, as in `--compile false`."""
        if not word or word[0] == "-" or ("=" in word and _name(word) in self._scope.bindings):
            return False
        try:
            from_text(word, self._scope.bindings[name].cell.rules.written)
        except ValueError:
            return False
        return True

    def settings(self) -> dict[Cell, Setting]:
        """What the files and then the flags say, checked. Changes nothing."""
        from_files: dict[Cell, Setting] = {}
        from_flags: dict[Cell, Setting] = {}
        for typed, name, text in self._given:
            if text is None:
                raise ValueError(f"{typed} needs a value")
            if name is None:
                from .files import read_file

                from_files |= read_file(self._scope, text)
                continue
            cell = self._scope.bindings[name].use()
            if setting := read_text(cell.rules, text, "command line", typed):
                from_flags[cell] = setting
                if setting.value in ("null", "None") and _may_be_none(cell.rules):
                    warn(f"{typed} takes {text!r} as text; only a file can set it to None")
        return from_files | from_flags


def _name(word: str) -> str:
    return word.partition("=")[0].removeprefix("--").replace("-", "_")


def _is_switch(scope: Scope, name: str) -> bool:
    binding = scope.bindings.get(name)
    return binding is not None and any(form.cls is bool for form in binding.cell.rules.written)


def _may_be_none(rules: Rules) -> bool:
    return not rules.choices and any(form.cls in (NoneType, object) for form in rules.kind)


def _unrecognized(scope: Scope, words: list[str], flags: Iterable[str] = ()) -> str:
    known = [*scope.bindings, "config", *map(_name, flags)]
    known += [f"no_{name}" for name in scope.bindings if _is_switch(scope, name)]
    name = _name(words[0]).lstrip("_")
    if name in scope.sections:
        inside = next(known for known in scope.bindings if known.startswith(f"{name}."))
        advice = f"; {name} is a section, so name an option in it, as in --{inside}"
    elif words[0].startswith("-") or "=" in words[0] or name in known:
        advice = suggestion(name, known)
    else:
        advice = "; write --NAME VALUE or NAME=VALUE, with commas between the items of a list"
    return f"unrecognized arguments: {' '.join(words)[:500]}{advice}"


def _message(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error.args[0] if isinstance(error, KeyError) else error)


def parse_args(config: Any, argv: Iterable[str] | None) -> None:
    """Assign what a command line says, or exit."""
    arguments = _Arguments(config.__scope__, argv)
    try:
        if arguments.rest:
            raise ValueError(_unrecognized(config.__scope__, arguments.rest))
        settings = arguments.settings()
    except _MISTAKES as error:
        import argparse

        parser = argparse.ArgumentParser(usage=_USAGE, description=_description(config.__doc__))
        if {"-h", "--help"}.intersection(arguments.rest):
            _add_help(config, parser)
            parser.parse_args(["--help"])
        parser.error(_message(error))
    assign_all(settings)


def add_arguments(config: Any, parser: Any) -> None:
    """Make an argparse parser read the options too, and assign them if all its arguments are good.

    argparse tells nobody that it has finished, so its methods are wrapped on this one parser. Its
    private `_option_string_actions` is the same from Python 3.11 to 3.14.
    """
    if not hasattr(parser, "parse_known_args"):
        raise TypeError(f"expected an argparse.ArgumentParser, got {type(parser).__name__}")
    scope, ours = config.__scope__, _add_help(config, parser)

    def parse(known: Any, whole: bool, args: Any = None, namespace: Any = None) -> Any:
        actions = parser._option_string_actions
        theirs = {flag: action for flag, action in actions.items() if not isinstance(action, ours)}
        arguments = _Arguments(scope, args, {flag for flag in theirs if theirs[flag].nargs != 0})
        namespace, extras = known(arguments.rest, namespace)
        try:
            if whole and extras:
                raise ValueError(_unrecognized(scope, extras, theirs))
            settings = arguments.settings()
        except _MISTAKES as error:
            parser.error(_message(error))
        assign_all(settings)
        return namespace if whole else (namespace, extras)

    for ending in ("args", "intermixed_args"):
        known = getattr(parser, f"parse_known_{ending}")
        setattr(parser, f"parse_{ending}", functools.partial(parse, known, True))
        setattr(parser, f"parse_known_{ending}", functools.partial(parse, known, False))


def _add_help(config: Any, parser: Any) -> type:
    import argparse

    class Listed(argparse.Action):
        """Shows a flag in the help. The flag itself is taken before argparse sees it."""

        def __call__(self, parser: Any, namespace: Any, values: Any, flag: Any = None) -> None:
            parser.error(
                f"did you mean {flag}? Write it in full on the command line, and call "
                "add_arguments() on the parser that parses, not on a parent"
            )

    def add(group: Any, flags: list[str], text: str, **more: Any) -> None:
        hidden = {"dest": argparse.SUPPRESS, "default": argparse.SUPPRESS}
        group.add_argument(*flags, action=Listed, help=text.replace("%", "%%"), **hidden, **more)

    scope = config.__scope__
    groups = {"": parser.add_argument_group(scope.module)}
    add(groups[""], ["--config"], "a YAML, TOML or JSON file; may be repeated", metavar="FILE")
    for name, binding in scope.bindings.items():
        rules, declared = binding.cell.rules, binding.declared
        if declared.deprecated or "._" in f".{name}":
            continue
        section = name.rpartition(".")[0]
        if section not in groups:
            about = operator.attrgetter(section)(config).__doc__
            groups[section] = parser.add_argument_group(section, _description(about))
        facts = [name_of(rules.written), f"default: {_shown(rules.default)}"]
        if rules.choices:
            facts.append(f"choices: {', '.join(map(_shown, rules.choices.values()))}")
        elif enums := [form.cls for form in rules.kind if issubclass(form.cls, Enum)]:
            facts.append(f"choices: {', '.join(m for cls in enums for m in cls.__members__)}")
        if declared.env:
            facts.append(f"variable: {declared.env}")
        text = f"{declared.doc} ({'; '.join(facts)})".lstrip()
        if name in _TAKEN:
            earlier = groups[""].description or ""
            groups[""].description = _description(f"{earlier} {name}=VALUE: {text}".lstrip())
        elif _is_switch(scope, name):
            negated = [] if f"no_{name}" in scope.bindings else [f"--no-{name}"]
            add(groups[section], [f"--{name}", *negated], text, nargs=0)
        else:
            add(groups[section], [f"--{name}"], text, metavar="VALUE")
    return Listed


def _shown(value: Any) -> str:
    if isinstance(value, Enum):
        return str(value.name)
    return str(value) if isinstance(value, path_class()) else brief(value)


def _description(text: str | None) -> str | None:
    """argparse treats a description as a format string only if it holds `%(prog)`."""
    return text.replace("%", "%%") if text and "%(prog)" in text else text
