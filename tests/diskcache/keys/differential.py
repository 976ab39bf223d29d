"""Real objects, each built twice with one difference, and a function that can observe it.

The `.txt` files in `objects/` hold them. `## imports` starts a section, and those imports start
each of its programs. A program ends with a line `value => observation`, in which `x` is that value.
`<<old::new>>` marks the difference. With `=/>`, the difference is noise, and must still hit. With
`=?>`, the call need not be cached at all.

As a script, this plays the programs of some files in one process, and prints what went wrong.
"""

import contextlib
import importlib.util
import json
import os
import random
import re
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path

OBJECTS = Path(__file__).parent / "objects"
_EDIT = re.compile(r"<<(.*?)::(.*?)>>", re.DOTALL)
_PROGRAM = re.compile(r"((?:.*\n)*?)(.*) =([/?]?)> (.*)\n")

# How the value reaches the function: its parameters, what it does first, and the call's arguments.
_ROUTES = [
    ("x", "", "value"),
    ("", "x = value", ""),
    ("box", "x = box['a'][0]", "{'a': [value]}"),
    ("box", "x = box.held", "Box(value)"),
    ("", "x = fetch()", ""),
]
_TEMPLATE = """{imports}
{body}value = {value}
class Box:
    def __init__(self, held): self.held = held
def enclose(held): return lambda: held
fetch = enclose(value)
def observe({0}):
    print("RAN")
    {1}
    return repr(({observation}))
def call(function): return function({2})
"""


@dataclass(frozen=True)
class Program:
    imports: str
    body: str
    value: str
    kind: str
    observation: str

    def __str__(self):
        return f"{self.value} ={self.kind}> {self.observation}"

    @property
    def name(self):
        return f"{self.body}{self}"

    def needs(self):
        return re.findall(
            r"(?:^from|^import|,) (\w+)", re.sub(r"(from \S+) .*", r"\1", self.imports), re.M
        )

    def source(self, seed, edited):
        route = random.Random(f"{seed}{self}").choice(_ROUTES)
        return _EDIT.sub(lambda edit: edit[1 + edited], _TEMPLATE.format(*route, **vars(self)))


def load(path):
    programs = []
    for section in re.split(r"^## ", Path(path).read_text(encoding="utf-8"), flags=re.M)[1:]:
        imports, _, text = section.partition("\n")
        programs += [
            Program(imports.replace("; ", "\n"), *found) for found in _PROGRAM.findall(text)
        ]
    return programs


def path_with(folder):
    return os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))


def is_runnable(program):
    return all(map(importlib.util.find_spec, program.needs()))


class _Printed(list):
    write, flush = list.append, lambda self: None


def build(source, folder):
    """Run a program as a new module, from a file."""
    path = folder / "program.py"
    path.write_text(source, encoding="utf-8")
    spec = importlib.util.spec_from_file_location("program", path)
    module = sys.modules["program"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _memoized(source, folder, cache):
    """Return the result, whether the function ran, and what the cache warned of."""
    module = build(source, folder)
    with (
        warnings.catch_warnings(record=True) as caught,
        contextlib.redirect_stdout(_Printed()) as printed,
    ):
        warnings.simplefilter("always")
        result = module.call(cache.memoize(module.observe))
    said = [str(each.message) for each in caught if "`observe`" in str(each.message)]
    return result, "RAN" in printed, said


def _plain(source, folder):
    module = build(source, folder)
    with contextlib.redirect_stdout(_Printed()):
        return module.call(module.observe)


def play(program, seed, folder, cache, again):
    """Return what is wrong, if anything is. `again` is for the second process."""
    old, new = program.source(seed, False), program.source(seed, True)
    before, ran, said = _memoized(old, folder, cache)
    if again:
        return "a needless miss in a new process" if ran and program.kind != "?" else None
    if said and program.kind != "?":
        return f"not stored: {said[0]}"
    after, ran, _ = _memoized(new, folder, cache)
    if after != (expected := _plain(new, folder)):
        return f"STALE: {after} for {expected}"
    if program.kind == "/":
        return "a needless miss after the edit" if ran else None
    return f"the edit cannot be seen: {after}" if after == before else None


def main(root, seed, again, *files):
    from underlay_diskcache import Cache

    warnings.simplefilter("ignore")
    faults = {}
    for file in files:
        for number, program in enumerate(load(file)):
            folder = Path(root, f"{Path(file).stem}{number}")
            folder.mkdir(parents=True, exist_ok=True)
            if not is_runnable(program):
                continue
            with contextlib.chdir(folder), Cache(f"{folder}-cache") as cache:
                try:
                    fault = play(program, seed, folder, cache, again == "again")
                except Exception as error:
                    fault = f"{type(error).__name__}: {error}"
            if fault:
                faults[program.name] = fault
    print(json.dumps(faults, indent=0))


if __name__ == "__main__":
    main(*sys.argv[1:])
