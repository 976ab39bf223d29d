import re

import pytest

from tests.support import ROOT, run_python
from underlay_profiling import load_report

pytest.importorskip("torch")

LAYERS = ["block1", "block1.conv", "block1.norm", "block2", "block2.conv", "block2.norm", "head"]


def test_the_table_shows_the_transform_in_the_workers_and_the_wait_in_the_step(tmp_path):
    script = ROOT / "docs" / "examples" / "training" / "train.py"
    printed = run_python(script, tmp_path, env={"COLUMNS": 120}).stdout
    main, workers = printed.split("2 workers")
    assert re.search(r"wait for batch +24 ", main)
    assert re.search(r"denoise +768 ", workers)
    assert "denoise" not in main
    for name in LAYERS:
        assert re.search(rf"{name} forward +24 ", main)
        assert re.search(rf"{name} backward +24 ", main)
    assert float(re.search(r"Final loss (\d+\.\d+)", printed)[1]) < 0.3

    report = load_report(tmp_path / "run.json")
    paths = {row.path for section in report._profile().sections for row in section.rows}
    assert {
        ("step", "wait for batch"),
        ("step", "Net backward", "block2 backward", "block2.conv backward"),
        ("load sample", "denoise"),
    } <= paths
    # The first step waits for a whole batch, however busy the machine is.
    assert report["wait for batch"][0] > 32 * report.stats["denoise"].min
    assert "denoise" in (tmp_path / "run.html").read_text(encoding="utf-8")
