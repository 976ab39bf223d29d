"""A colour for each span name, far from its neighbours' and from red, which marks errors."""

from collections import Counter, defaultdict
from itertools import pairwise
from math import cos, dist, radians, sin

from ..._analysis.profile import Profile

Color = tuple[int, float]  # the hue in OKLCH, and how much darker than the theme's lightness

# Each colour, with its place in a space where distance is how different two look.
_PALETTE = {
    (hue, shade): (shade, 0.12 * cos(radians(hue)), 0.12 * sin(radians(hue)))
    for shade in (0, 0.11)
    for hue in (255, 150, 65, 330, 200, 105, 295)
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
        near = {_PALETTE[colors[other]] for other in neighbours[name] if other in colors}
        gaps = {
            each: min([_FAR_ENOUGH, *(dist(place, other) for other in near)])
            for each, place in _PALETTE.items()
        }
        colors[name] = max(_PALETTE, key=lambda each: (gaps[each], -uses[each]))
        uses[colors[name]] += 1
    return colors
