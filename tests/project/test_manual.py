"""Runs the examples of each page of the manual and each README.

A page's Python blocks run in order as one script, in an empty folder. A block with a title is
written to that file instead, and one that follows `<!-- not run: REASON -->` is left out.
"""

import re
import textwrap

import pytest

from tests.support import ROOT, run_python, write

BLOCK = re.compile(
    r"(?P<skip><!-- not run: .+ -->\n+)?^(?P<indent> *)```(?P<language>\w*)"
    r'(?: title="(?P<title>.+)")?\n(?P<body>(?s:.*?))^(?P=indent)```$',
    re.MULTILINE,
)
OPTIONAL = re.compile(
    r"^\s*(?:import|from) (torch|transformers|pandas|sklearn|dask|openai)\b", re.MULTILINE
)


def blocks(page):
    return [
        block for block in BLOCK.finditer(page.read_text(encoding="utf-8")) if not block["skip"]
    ]


def script(page):
    run = [b for b in blocks(page) if b["language"] == "python" and not b["title"]]
    return "\n".join(textwrap.dedent(block["body"]) for block in run)


PAGES = [ROOT / "README.md", *ROOT.glob("packages/*/README.md"), *ROOT.glob("docs/**/*.md")]


@pytest.mark.parametrize(
    "page", sorted(filter(script, PAGES)), ids=lambda page: page.relative_to(ROOT).as_posix()
)
def test_the_examples_on_a_page_run(page, tmp_path):
    for block in blocks(page):
        for library in OPTIONAL.findall(block["body"]):
            pytest.importorskip(library)
        if block["title"]:
            write(tmp_path / block["title"], block["body"])
    program = write(tmp_path / "page_examples.py", script(page))
    run_python(program, cwd=tmp_path, env={"UNDERLAY_CACHE_DIR": tmp_path / "default-cache"})
