"""What an automatic session adds to the page: findings, samples and the memory plot."""

import os
from collections import Counter
from typing import Any

from ..._analysis.findings import describe_warm_up, find_findings
from ..._analysis.hotspots import is_work, samples_of
from ..._analysis.profile import Profile
from ..._analysis.sections import NO_SPAN
from ..._analysis.text import printable_name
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


def flame_data(profile: Profile) -> dict[str, Any]:
    """For `flame.js`: the boxes as (kind, label, detail), and the time of each stack of them."""
    stacks: Counter[tuple[tuple[str, str, str], ...]] = Counter()
    for section in profile.sections:
        who = "workers" if section.workers else "main" if section.rank is None else "ranks"
        for _, path, lines, time in samples_of(profile, section.recordings):
            if is_work(path):
                spans = (("span", name, "") for name in path or [NO_SPAN])
                calls = (
                    (
                        "library" if library else "own",
                        f"{function} ({os.path.basename(file)}:{line})",
                        file,
                    )
                    for function, file, line, library in lines
                )
                stacks[("process", who, ""), *spans, *calls] += time
    kept: Counter[tuple[int, ...]] = Counter()
    boxes: dict[tuple[str, str, str], int] = {}
    for place, (stack, time) in enumerate(stacks.most_common()):
        # The rarest stacks still count towards their spans.
        shown = (box for box in stack if place < _MOST_STACKS or box[0] in ("process", "span"))
        kept[tuple(boxes.setdefault(box, len(boxes)) for box in shown)] += time
    return {"boxes": [[*map(printable_name, box)] for box in boxes], "stacks": [*kept.items()]}


def memory_html(profile: Profile) -> str:
    timeline = profile.timeline
    curves = [
        (process.label + " (GPU)" * (name == GPU), process, points)
        for process in sorted(timeline.processes, key=lambda process: process.worker)
        for name in (RESIDENT, GPU)
        if process.recording.automatic
        and (
            points := [
                (time, size) for time, size in process.recording.counter(name) if 0 <= size < 1e12
            ]
        )
    ]
    if not curves:
        return ""
    top = max(size for *_, points in curves for _, size in points) or 1
    labels = list(dict.fromkeys(label for label, _, _ in curves))[:_MOST_CURVES]
    styles = {
        label: f'style="--hue:{(255 + place * 137) % 360}"' for place, label in enumerate(labels)
    }
    lines, peaks = [], Counter[str]()
    for label, process, points in (curve for curve in curves if curve[0] in styles):
        highest: dict[int, float] = {}
        for time, size in points:
            x = (time + process.shift) * _PLOT_WIDTH // max(timeline.end, 1)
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
