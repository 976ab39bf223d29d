"""Random programs in two modules, and random edits to their files and to their live objects."""

import functools
import re

HEADER = """\
import dataclasses, functools, enum
from underlay_diskcache import memoize
"""

# Each defines a function of one integer called NAME. A and B are earlier ones, and # is a number.
PIECES = [
    "def NAME(x):\n    return A(x) * # + B(x)",
    "def NAME(x, k=#, *, m=#):\n    return A(x + k) - m",
    "NAME_k = #\ndef NAME(x):\n    return A(x) + NAME_k",
    "NAME_t = {'k': [#, #]}\ndef NAME(x):\n    return A(x) + sum(NAME_t['k'])",
    "NAME_t = {'k': [#], 'f': A}\ndef NAME(x):\n    return NAME_t['f'](x) + NAME_t['k'][0]",
    "NAME = lambda x: sum(A(x + i) for i in (#, #))",
    "NAME = functools.partial(lambda k, x, m: A(x) * k + m, #, m=#)",
    "def NAME(x):\n    return A(x) + NAME.k\nNAME.k = #",
    "def NAME_make(k):\n    def inner(x):\n        return A(x) + k\n    return inner\n"
    "NAME = NAME_make(#)",
    "def NAME_by(k):\n    def decorate(fn):\n        @functools.wraps(fn)\n"
    "        def wrapper(*args, **kwargs):\n            return fn(*args, **kwargs) * k + #\n"
    "        return wrapper\n    return decorate\n@NAME_by(#)\ndef NAME(x):\n    return A(x) + #",
    "class NAME_Base:\n    k = #\n    def get(self, x):\n        return A(x) + self.k\n"
    "class NAME_Class(NAME_Base):\n    def __init__(self, k):\n        self.own = k\n"
    "    def __call__(self, x):\n        return super().get(x) * self.own + #\n"
    "NAME = NAME_Class(#)",
    "@dataclasses.dataclass\nclass NAME_Class:\n    k: int = #\n    @property\n"
    "    def twice(self):\n"
    "        return self.k * #\n    @staticmethod\n    def of(x):\n        return A(x) + #\n"
    "def NAME(x):\n    return NAME_Class().twice + NAME_Class.of(x)",
    "class NAME_Class:\n    k = #\n    @classmethod\n    def run(cls, x):\n"
    "        return A(x) - cls.k\nNAME = NAME_Class.run",
    "class NAME_Enum(enum.Enum):\n    ONE = #\ndef NAME(x):\n    return A(x) + NAME_Enum.ONE.value",
    "def NAME(x):\n    try:\n        return A(x) // (x % 2)\n    except ZeroDivisionError:\n"
    "        return B(x) + #",
    "def NAME(x, depth=2):\n    return NAME(x + #, depth-1) if depth else A(x)",
    "@memoize\ndef NAME(x):\n    return A(x) + #",
]
# The ways in which the second module reaches a function of the first.
BRIDGES = [
    "from lower import A as NAME",
    "import lower\ndef NAME(x):\n    return lower.A(x)",
    "def NAME(x):\n    from lower import A as found\n    return found(x)",
    "def NAME(x):\n    import lower as module\n    return (lambda: module.A(x))()",
    "import lower\ndef NAME(x, module=lower):\n    return getattr(module, 'A')(x)",
]
TARGET = "def target(x, then):\n    print('ran')\n    return then(A(x)), B(x)"
SIZE = 5


class Program:
    def __init__(self, random):
        self.random = random
        self.pieces = {}
        for name in [f"{side}{number}" for side in ("low", "up") for number in range(SIZE)]:
            self.rewrite(name)
        self.target = self._fill(TARGET, "", self._before("up9"))

    def _before(self, name):
        side = name.rstrip("0123456789")
        return [f"{side}{n}" for n in range(min(int(name[-1]), SIZE))] or ["abs"]

    def _fill(self, template, name, earlier):
        text = re.sub(r"\b[AB]\b", lambda _: self.random.choice(earlier[-3:]), template)
        return re.sub("#", lambda _: f"({self.random.randint(1, 9)})", text).replace("NAME", name)

    def rewrite(self, name):
        if name in ("up0", "up1"):
            self.pieces[name] = self._fill(self.random.choice(BRIDGES), name, self._before("low9"))
        else:
            self.pieces[name] = self._fill(self.random.choice(PIECES), name, self._before(name))

    def edit_source(self):
        """Replace a whole definition, or one number or operator in it."""
        name = self.random.choice(list(self.pieces))
        text = self.pieces[name]
        spots = list(re.finditer(r"(?<=\()\d(?=\))|(?<= )[-+*](?= )", text))
        if not spots or self.random.random() < 0.3:
            return self.rewrite(name)
        spot = self.random.choice(spots)
        new = self.random.choice("123456789" if spot[0].isdigit() else "+-*")
        self.pieces[name] = text[: spot.start()] + new + text[spot.end() :]

    def source(self, side, decorated=False):
        """The text of a module; `decorated` adds comments, docstrings and blank lines at random."""
        pieces = [text for name, text in self.pieces.items() if name.startswith(side)]
        text = "\n".join([HEADER, *pieces, self.target if side == "up" else ""]) + "\n"
        if not decorated:
            return text

        def noise(line):
            choices = ["", f'{line[1]}    "Text {self.random.random()}."\n', "\n# A note.\n"]
            return line[0] + self.random.choice(choices)

        return re.sub(r"^( *)(def|class) .*:\n", noise, text, flags=re.MULTILINE)

    def edit_live(self, module):
        """Change one loaded object, in one of the ways that it can be changed."""
        name = self.random.choice([n for n in vars(module) if re.match(r"(low|up)\d", n)])
        value, number = getattr(module, name), self.random.randint(10, 99)
        edits = []
        if isinstance(value, int):
            edits.append(lambda: setattr(module, name, number))
        if isinstance(value, dict):
            edits.append(lambda: value["k"].insert(0, number))
        if isinstance(value, functools.partial):
            edits.append(lambda: value.keywords.update(m=number))
        if name[-1].isdigit():
            edits.append(lambda: setattr(module, name, lambda x, *_: x - number))
        for attribute in ("k", "own"):
            if hasattr(value, attribute):
                edits.append(functools.partial(setattr, value, attribute, number))
        if isinstance(value, type) and hasattr(value, "get"):
            edits.append(lambda: setattr(value, "get", lambda self, x: x + number))
        if getattr(value, "__kwdefaults__", None):
            edits.append(lambda: value.__kwdefaults__.update(m=number))
            edits.append(lambda: setattr(value, "__defaults__", (number,)))
        for cell in getattr(value, "__closure__", None) or ():
            if isinstance(cell.cell_contents, int):
                edits.append(functools.partial(setattr, cell, "cell_contents", number))
        if code := getattr(value, "__code__", None) if not hasattr(value, "__self__") else None:
            numbers = tuple(number if type(c) is int and c > 2 else c for c in code.co_consts)
            edits.append(lambda: setattr(value, "__code__", code.replace(co_consts=numbers)))
        if edits:
            self.random.choice(edits)()
