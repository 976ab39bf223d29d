"""Putting the tables, the data, the styles and the scripts together."""

import base64
import hashlib
import string
from datetime import UTC, datetime
from importlib import resources

from ..._analysis._profile import Profile
from ..._analysis._stragglers import find_stragglers
from ._payload import payload
from ._tables import hues_of, notes_html, tables_html, time_text

# They share one scope, and each uses only those before it.
_SCRIPTS = ("format", "data", "tracks", "brush", "paint", "details", "timeline", "table", "main")


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def _facts(profile: Profile) -> str:
    def counted(number: int, one: str, many: str) -> tuple[str, str]:
        return f"{number:,}", one if number == 1 else many

    stats = profile.stats.values()
    facts = [
        (time_text(profile.timeline.end / 1e9), "recorded"),
        counted(sum(each.count for each in stats), "span", "spans"),
        counted(len(profile.timeline.processes), "process", "processes"),
    ]
    if errors := sum(each.errors for each in stats):
        facts.append(counted(errors, "error", "errors"))
    return "".join(f"<li><b>{figure}</b> {what}</li>" for figure, what in facts)


def _notes(profile: Profile) -> str:
    stragglers, _ = find_stragglers(profile)
    return notes_html([*(f"Straggler: {each}." for each in stragglers), *profile.notes])


def render(profile: Profile) -> str:
    """Return the report as a whole page, which loads nothing else."""
    hues = hues_of(profile.sections)
    script = "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    started = datetime.fromtimestamp(profile.timeline.origin / 1e9, UTC)
    return string.Template(_asset("page.html")).substitute(
        started=f"{started:%Y-%m-%d %H:%M:%S} UTC" if profile.recordings else "",
        style=_asset("page.css") + _asset("tables.css"),
        facts=_facts(profile),
        notes=_notes(profile),
        tables=tables_html(profile, hues, most_rows=5000),
        payload=payload(profile.timeline, hues),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def table(profile: Profile) -> str:
    """Return the report's tables, with no script, in the colours of the page around them."""
    tables = tables_html(profile, hues_of(profile.sections), most_rows=500)
    style = f"<style>{_asset('tables.css')}</style>"
    # The other classes keep a notebook from typesetting what lies between dollar signs.
    classes = "underlay-profile tex2jax_ignore mathjax_ignore"
    return f'<div class="{classes}">{style}{tables}{_notes(profile)}</div>'
