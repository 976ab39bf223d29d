import dataclasses

import pytest

from underlay_profiling import Metadata, TracingKey, cpu_profile, span


def test_labels_name_spans(report):
    with span(TracingKey("compile", keys=(1,), ret=[])), cpu_profile(Metadata("add", "a.py:1")):
        span(Metadata("add", "a.py:1", backward=True))(dict)()
    assert set(report.stats) == {"compile", "add", "add bw"}


def test_labels_are_frozen_and_hashable():
    assert len({Metadata("add", ""), Metadata("add", ""), TracingKey("add")}) == 2
    with pytest.raises(dataclasses.FrozenInstanceError):
        TracingKey("a").display_name = "b"
