"""The search example, on the real model."""

import json
import re
import shutil

import pyarrow as pa
import pytest

from tests.support import ROOT, run_python, write

pytest.importorskip("transformers")

NOTES = {
    "bread.txt": "Knead the dough, then bake it for forty minutes.\n\nLet the loaf cool.",
    "trips/alps.md": "The night train to Vienna leaves at nine.",
}


class Example:
    """A copy that a test may edit, with a cache of its own."""

    def __init__(self, folder):
        self.folder = folder
        shutil.copytree(ROOT / "docs/examples/search", folder / "search")
        for name, text in NOTES.items():
            write(folder / "notes" / name, text)

    def run(self, *args, check=True, **env):
        env["UNDERLAY_CACHE_DIR"] = self.folder / "cache"
        options = {"cwd": self.folder, "env": env, "check": check, "timeout": 550}
        return run_python("search/search.py", *args, **options)

    def computed(self, *args):
        """How many files were read, and how many texts were embedded."""
        printed = self.run("--folder", "notes", *args).stdout
        return tuple(int(re.search(rf"{verb} (\d+) ", printed)[1]) for verb in ("read", "computed"))

    def edit(self, name, old, new):
        path = self.folder / "search" / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))


@pytest.fixture
def example(tmp_path):
    return Example(tmp_path)


def test_it_searches_a_folder_and_recomputes_only_what_an_edit_can_change(example):
    printed = example.run("when does my journey start?", "--folder", "notes").stdout
    assert "alps.md" in printed.partition("journey start?\n")[2].splitlines()[0]
    for part in "Refused stale_forward", "computed 3 embeddings", "share one (3, 384)", "tokenize":
        assert part in printed
    table = pa.ipc.open_file(example.folder / "out/embeddings.arrow").read_all()
    assert table.num_rows == 3 and "Let the loaf cool." in table["text"].to_pylist()
    trace = json.loads((example.folder / "out/trace.json").read_text())
    assert "cache.compute embed" in {event["name"] for event in trace["traceEvents"]}

    example.edit("search.py", "# Docstrings are wrapped", "# A new line.\n    # Texts are wrapped")
    saved_on_windows = NOTES["bread.txt"].replace("\n", "\r\n").encode("utf-8-sig")
    (example.folder / "notes/bread.txt").write_bytes(saved_on_windows)
    assert example.computed() == (1, 0)
    write(example.folder / "notes/bread.txt", NOTES["bread.txt"])
    write(example.folder / "notes/trips/alps.md", "The night train to Vienna leaves at ten.")
    assert example.computed("--add", "one more text") == (1, 2)
    example.edit("settings.py", "Option(128", "Option(64")
    assert example.computed() == (0, 3)
    example.edit("search.py", "text.split()", "text.lower().split()")
    assert example.computed() == (0, 3)


def test_without_the_model_it_says_how_to_name_a_folder(example):
    result = example.run(check=False, HF_HUB_OFFLINE=1, HF_HOME=example.folder / "empty")
    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    assert "all-MiniLM-L6-v2" in line and "--model FOLDER" in line


@pytest.mark.stress
def test_it_finds_copytree_in_the_standard_library(example):
    printed = example.run().stdout
    assert "shutil.copytree:" in printed.partition("directory tree?\n")[2].splitlines()[0]
    assert int(re.search(r"(\d+) texts", printed)[1]) > 4000
    assert "computed 0 embeddings" in example.run().stdout
