"""`check` against real calls of real functions, with an oracle that shares none of its code."""

import collections
import itertools
import random
from typing import NamedTuple

from underlay_patching import check

NAMES = "abcd"
KEYWORDS = [k for n in range(6) for k in itertools.combinations((*NAMES, "z"), n)]
ONLY, EITHER, KEYWORD = range(3)


class Shape(NamedTuple):
    parameters: list  # of (name, kind, default or None)
    args: bool
    kwargs: bool

    def build(self):
        def written(kind):
            return [n if d is None else f"{n}={d}" for n, k, d in self.parameters if k == kind]

        star = ["*args"] if self.args else ["*"] * bool(written(KEYWORD))
        parts = written(ONLY) + ["/"] * bool(written(ONLY)) + written(EITHER) + star
        parts += written(KEYWORD) + ["**kwargs"] * self.kwargs
        return eval(f"lambda {', '.join(parts)}: locals()")

    @property
    def kinds(self):
        return {name: kind for name, kind, _ in self.parameters}


def valid(parameters, args, kwargs):
    parameters = sorted(parameters, key=lambda p: p[1])
    optional = False
    for index, (name, kind, default) in enumerate(parameters):
        if kind != KEYWORD and optional and default is None:
            parameters[index] = name, kind, 0
        optional |= default is not None
    return Shape(parameters, args, kwargs)


def parameter(rng, name):
    return name, rng.choice([ONLY, EITHER, EITHER, KEYWORD]), rng.choice([None, None, 0, 0, 1])


def random_shape(rng):
    names = rng.sample(NAMES, rng.randint(0, 3))
    return valid([parameter(rng, name) for name in names], rng.random() < 0.3, rng.random() < 0.4)


def edited(rng, shape):
    """Unrelated signatures are nearly always refused, so most pairs differ by an edit or two."""
    parameters, args, kwargs = list(shape.parameters), shape.args, shape.kwargs
    for _ in range(rng.randint(1, 2)):
        unused = [name for name in NAMES if name not in [p[0] for p in parameters]]
        index = rng.randrange(len(parameters)) if parameters else None
        match rng.randrange(8):
            case 0:
                args = not args
            case 1:
                kwargs = not kwargs
            case 2 if unused:
                parameters.append(parameter(rng, unused[0]))
            case 3 if parameters:
                del parameters[index]
                args = kwargs = True
            case 4 if parameters and unused:
                parameters[index] = unused[0], *parameters[index][1:]
            case 5 if parameters:
                parameters[index] = parameter(rng, parameters[index][0])
            case 6:
                rng.shuffle(parameters)
            case _:
                args = kwargs = True
    return valid(parameters, args, kwargs)


def homes(received):
    """Which parameter each argument, a string, ended in."""
    found = {value: name for name, value in received.items() if isinstance(value, str)}
    found |= dict.fromkeys(received.get("args", ()), "*")
    return found | dict.fromkeys(received.get("kwargs", {}).values(), "**")


def partners(old, new):
    """Each parameter's counterpart: by name, or by place for a positional-only one."""
    found = {name: name for name in old.kinds if name in new.kinds}
    for (name, kind, _), (other, other_kind, _) in zip(
        old.parameters, new.parameters, strict=False
    ):
        if kind == ONLY and other_kind != KEYWORD and other not in old.kinds:
            found[name] = other
    return found


def outcome(old, new, original, replacement, args, kwargs):
    try:
        before = original(*args, **kwargs)
    except TypeError:
        return "invalid"
    try:
        after = replacement(*args, **kwargs)
    except TypeError:
        return "rejected"
    partner, reached, swallowed = partners(old, new), homes(after), False
    for value, meant in homes(before).items():
        if meant == "*":
            right = reached[value] == "*"
        elif meant == "**":
            right = reached[value] == "**" or reached[value] not in partner.values()
            right = right or old.kinds.get(reached[value]) == ONLY
        else:
            right = reached[value] in ([partner[meant]] if meant in partner else ["*", "**"])
            swallowed |= meant not in partner
        if not right:
            return "misrouted"
    if any(isinstance(before[n], int) and before[n] != after[p] for n, p in partner.items()):
        return "default"
    return "swallowed" if swallowed else "same"


def every_outcome(*pair):
    return {
        outcome(*pair, [f"p{i}" for i in range(count)], {name: f"k{name}" for name in keywords})
        for count in range(6)
        for keywords in KEYWORDS
    }


def test_check_agrees_with_real_calls_on_5000_random_pairs():
    rng, tally = random.Random(0), collections.Counter()
    faults = {"rejected", "misrouted", "default"}
    for _ in range(5000):
        old = random_shape(rng)
        new = random_shape(rng) if rng.random() < 0.2 else edited(rng, old)
        pair = old, new, old.build(), new.build()
        outcomes = every_outcome(*pair)
        added = new.kinds.keys() - old.kinds.keys() - set(partners(old, new).values())
        renamed = bool(added) and "swallowed" in outcomes

        verdict = check(*pair[2:])
        assert verdict.ok == (not outcomes & faults and not renamed), (old, new, verdict)
        if verdict.ok:
            assert verdict.example is None
        else:
            shown = outcome(*pair, *verdict.example)
            assert shown in faults or (added and shown == "swallowed"), (old, new, verdict)
        if not outcomes & faults:  # then allowing the new names leaves nothing to object to
            assert check(*pair[2:], allow=added).ok, (old, new)
        tally.update(outcomes & faults or ["renamed" if renamed else "accepted"])
    assert tally["accepted"] > 1000
    assert min(tally[kind] for kind in (*faults, "renamed")) > 20, tally


def test_a_signature_of_300_parameters_is_judged():
    names = ", ".join(f"p{i}={i}" for i in range(300))
    original = eval(f"lambda {names}: 0")
    assert check(original, eval(f"lambda {names}, more=0: 0"))
    assert not check(original, eval(f"lambda {names.replace('p299=299', 'p299=0')}: 0"))
