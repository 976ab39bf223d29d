"""What an automatic session adds to the page: findings, samples and the memory plot."""

import os
from collections import Counter
from typing import Any

from ..._analysis.findings import describe_warm_up, find_findings
from ..._analysis.hotspots import is_work, samples_of
from ..._analysis.profile import Profile
from ..._analysis.sections import NO_SPAN
from ..._analysis.text import printable_name
from ..._formats.model import Line
from ..._recording.layout import GPU, RESIDENT
from .tables import text_html, time_text

_MOST_STACKS, _MOST_CURVES, _PLOT_WIDTH = 10_000, 16, 1000


def findings_html(profile: Profile) -> str:
    items = "".join(
        f'<li class="{each.kind}"><b>{each.share:.0%}</b><span>{_with_code(each.text)}</span></li>'
        for each in find_findings(profile)
    )
    warm_up = describe_warm_up(profile).replace(" us", " \N{MICRO SIGN}s")
    return items and f'<ol class="findings">{items}</ol><p class="warm-up">{warm_up}</p>'


def _with_code(text: str) -> str:
    parts = map(text_html, text.split("`"))
    return "".join(
        f"<code>{part}</code>" if place % 2 else part for place, part in enumerate(parts)
    )


def _call_box(line: Line) -> tuple[str, str, str]:
    label = f"{line.function} ({os.path.basename(line.file)}:{line.line})"
    return "library" if line.library else "own", label, line.file


def flame_data(profile: Profile) -> dict[str, Any]:
    """For `flame.js`: the boxes as (kind, label, detail), and the time of each stack of them."""
    stacks: Counter[tuple[tuple[str, str, str], ...]] = Counter()
    for section in profile.sections:
        who = "workers" if section.workers else "main" if section.rank is None else "ranks"
        for path, lines, time in samples_of(section.recordings):
            if is_work(path):
                spans = (("span", name, "") for name in path or [NO_SPAN])
                stacks[("process", who, ""), *spans, *map(_call_box, lines)] += time
    kept: Counter[tuple[int, ...]] = Counter()
    boxes: dict[tuple[str, str, str], int] = {}
    for place, (stack, time) in enumerate(stacks.most_common()):
        # The rarest stacks still count towards their spans.
        shown = (box for box in stack if place < _MOST_STACKS or box[0] in ("process", "span"))
        kept[tuple(boxes.setdefault(box, len(boxes)) for box in shown)] += time
    return {"boxes": [[*map(printable_name, box)] for box in boxes], "stacks": [*kept.items()]}


def memory_html(profile: Profile) -> str:
    timeline, curves = profile.timeline, []
    processes = zip(timeline.processes, timeline.shifts, strict=True)
    for each, shift in sorted(processes, key=lambda process: process[0].worker):
        for name in (RESIDENT, GPU) if each.automatic else ():
            points = [(time + shift, size) for time, size in each.counter(name) if 0 <= size < 1e12]
            if points:
                curves.append((each.label + " (GPU)" * (name == GPU), points))
    if not curves:
        return ""
    top = max(size for _, points in curves for _, size in points) or 1
    labels = list(dict.fromkeys(label for label, _ in curves))[:_MOST_CURVES]
    styles = {
        label: f'style="--hue:{(255 + place * 137) % 360}"' for place, label in enumerate(labels)
    }
    lines, peaks = [], Counter[str]()
    for label, points in (curve for curve in curves if curve[0] in styles):
        highest: dict[int, float] = {}
        for time, size in points:
            x = time * _PLOT_WIDTH // max(timeline.end, 1)
            highest[x] = max(highest.get(x, 0), size)
        peaks[label] = max(peaks[label], round(max(highest.values())))
        path = " ".join(f"{x},{100 - size / top * 100:.1f}" for x, size in highest.items())
        lines.append(f'<polyline {styles[label]} points="{path}"/>')
    legend = "".join(
        f"<li {styles[name]}>{text_html(name)} <b>{peaks[name]:,} MB</b></li>" for name in labels
    )
    return (
        f'<section id="memory" class="card"><div class="toolbar"><h2>Memory</h2>'
        f'<span class="hint">resident memory over the run, with each peak</span></div>'
        f'<div class="plot"><div class="y"><span>{top:,.0f} MB</span><span>0</span></div>'
        f'<svg viewBox="0 0 {_PLOT_WIDTH} 100" preserveAspectRatio="none" role="img" '
        f'aria-label="Memory over time">{"".join(lines)}</svg>'
        f'<div class="x"><span>0</span><span>{time_text(timeline.end / 1e9)}</span></div></div>'
        f'<ul class="legend">{legend}</ul></section>'
    )
