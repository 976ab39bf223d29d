"""A colour for each span name, far from its neighbours' and from red, which marks errors."""

import cmath
import math
from collections import Counter, defaultdict
from itertools import pairwise
from typing import NamedTuple

from ..._analysis.profile import Profile


class Color(NamedTuple):
    hue: int  # in OKLCH
    shade: float  # how much darker than the theme's lightness


_PALETTE = [Color(hue, shade) for shade in (0, 0.11) for hue in (255, 150, 65, 330, 200, 105, 295)]
_DISTANCES = {
    (one, other): math.hypot(
        one.shade - other.shade,
        abs(cmath.rect(0.12, math.radians(one.hue)) - cmath.rect(0.12, math.radians(other.hue))),
    )
    for one in _PALETTE
    for other in _PALETTE
}
_FAR_ENOUGH = 0.13


def colors_of(profile: Profile) -> dict[str, Color]:
    """Neighbours are a span and its parent, and those that follow each other in time or table."""
    pairs: list[tuple[str, str]] = []
    for section in profile.sections:
        pairs += pairwise(row.path[-1] for row in section.rows)
        pairs += ((row.path[-1], row.path[-2]) for row in section.rows if len(row.path) > 1)
    for recording in profile.recordings:
        children = defaultdict(list)
        for parent, name in recording.paths.values():  # in the order that they first opened
            children[parent].append(name)
        pairs += (pair for names in children.values() for pair in pairwise([*names, names[0]]))
    neighbours = defaultdict(set)
    for one, other in pairs:
        neighbours[one].add(other)
        neighbours[other].add(one)
    colors: dict[str, Color] = {}
    uses: Counter[Color] = Counter()
    for name in dict.fromkeys(row.path[-1] for section in profile.sections for row in section.rows):
        near = {colors[other] for other in neighbours[name] if other in colors}
        gaps = {
            each: min([_FAR_ENOUGH, *(_DISTANCES[each, other] for other in near)])
            for each in _PALETTE
        }
        colors[name] = max(_PALETTE, key=lambda each: (gaps[each], -uses[each]))
        uses[colors[name]] += 1
    return colors
