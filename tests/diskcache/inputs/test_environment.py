"""Environment variables."""

import functools
import os
import shutil
import string
import subprocess
import tempfile

import pytest

from underlay_config import getenv
from underlay_diskcache import memoize

from .conftest import computes, follows

READS = {
    "getenv": lambda: os.getenv("MODEL_NAME"),
    "get": lambda: os.environ.get("MODEL_NAME"),
    "in": lambda: "MODEL_NAME" in os.environ and os.environ["MODEL_NAME"],
    "config": lambda: getenv("MODEL_NAME", "none"),
    "bytes": lambda: os.getenvb(b"MODEL_NAME"),
    "expandvars": lambda: os.path.expandvars("$MODEL_NAME"),
    "copy": lambda: os.environ.copy().get("MODEL_NAME"),
    "by prefix": lambda: {k: v for k, v in os.environ.items() if k.startswith("MODEL_")},
}


@pytest.mark.parametrize("how", READS)
def test_a_variable_that_the_users_code_reads_counts(how, monkeypatch):
    read = memoize(READS[how])
    follows(read, edit=lambda: monkeypatch.setenv("MODEL_NAME", "small"))
    follows(read, edit=lambda: monkeypatch.setenv("MODEL_NAME", "large"))
    monkeypatch.delenv("MODEL_NAME")
    assert not computes(read)


def test_a_variable_that_a_library_reads_does_not(monkeypatch):
    work = memoize(lambda: bool(shutil.get_terminal_size() and tempfile.mkdtemp and os.getenv("A")))
    work()
    monkeypatch.setenv("COLUMNS", "17")
    assert not computes(work) and work.explain().inputs == ["environment variable `A`"]


def test_a_variable_that_a_cached_helper_read_counts_for_later_calls(monkeypatch):
    model = functools.cache(lambda: os.getenv("MODEL_NAME"))
    ask = memoize(lambda first: (first and os.getenv("MODEL_NAME"), model()))
    ask(True)
    follows(ask, False, edit=lambda: (monkeypatch.setenv("MODEL_NAME", "a"), model.cache_clear()))


def test_a_value_is_never_stored_in_clear(cache, monkeypatch):
    monkeypatch.setenv("API_SECRET", "hunter2-hunter2")
    length = memoize(lambda: len(os.environ["API_SECRET"]))
    length()
    monkeypatch.setenv("API_SECRET", "other-secret")
    told = length.explain()
    assert told.reasons == ["environment variable `API_SECRET` changed"]
    stored = b"".join(p.read_bytes() for p in cache.directory.rglob("*") if p.is_file())
    assert b"API_SECRET" in stored and b"hunter2" not in stored and "hunter2" not in repr(told)


def test_what_the_call_sets_itself_does_not_count(monkeypatch):
    monkeypatch.setenv("OWN", "before")

    @memoize
    def work():
        os.environ["OWN"] = "1"
        return os.environ["OWN"]

    work()
    del os.environ["OWN"]
    assert not computes(work)


@pytest.mark.parametrize("copy", [lambda: os.environ.copy(), lambda: {**os.environ, "A": "1"}])
def test_a_copy_that_is_for_another_program_does_not_count(copy, monkeypatch):
    work = memoize(lambda: subprocess.run(["true"], env=copy()).returncode)
    work()
    monkeypatch.setenv("JOB_ID", "2")
    assert not computes(work)


@pytest.mark.parametrize("how", ["getenv", "copy"])
@pytest.mark.parametrize("pattern", ["$MODEL_NAME", "$MODEL_*"])
def test_a_variable_can_be_ignored(how, pattern, monkeypatch):
    read = memoize(READS[how], ignore=pattern)
    read()
    monkeypatch.setenv("MODEL_NAME", "small")
    assert not computes(read)


def test_a_library_that_is_handed_the_environment_reads_it_for_the_user(monkeypatch):
    monkeypatch.setenv("MODEL", "small")
    fill = memoize(lambda: string.Template("$MODEL").substitute(os.environ))
    follows(fill, edit=lambda: monkeypatch.setenv("MODEL", "large"))
    assert fill.explain().inputs == ["environment variable `MODEL`"]


def test_a_variable_that_a_config_file_names_counts(monkeypatch):
    omegaconf = pytest.importorskip("omegaconf")
    monkeypatch.setenv("MODEL", "small")
    read = memoize(lambda: omegaconf.OmegaConf.create("model: ${oc.env:MODEL}").model)
    follows(read, edit=lambda: monkeypatch.setenv("MODEL", "large"))
