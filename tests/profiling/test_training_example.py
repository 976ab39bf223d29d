import re

import pytest

from tests.support import ROOT, run_python
from underlay_profiling import load_report

pytest.importorskip("torch")
yaml = pytest.importorskip("yaml")

SCRIPT = ROOT / "docs" / "examples" / "training" / "train.py"
LAYERS = ["block1", "block1.conv", "block1.norm", "block2", "block2.conv", "block2.norm", "head"]


def test_the_table_shows_the_transform_in_the_workers_and_the_wait_in_the_step(tmp_path):
    printed = run_python(SCRIPT, tmp_path, env={"COLUMNS": 120}).stdout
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


def test_flags_a_yaml_file_and_a_sweep_drive_training_from_parquet(tmp_path):
    pytest.importorskip("pyarrow")
    flags = "--config", SCRIPT.with_name("parquet.yaml"), "--train.epochs", 4, "model.widths=8,16"
    printed = run_python(SCRIPT, tmp_path, "--sweep", *flags, env={"COLUMNS": 120}).stdout
    losses = dict(re.findall(r"^Run (\S+)$.*?Final loss (\d+\.\d+)", printed, re.M | re.S))
    assert len(set(losses.values())) == 4 and min(map(float, losses.values())) < 0.3
    assert len(re.findall(r"wait for batch +32 ", printed)) == 4 and "denoise" not in printed
    saved = [yaml.safe_load((tmp_path / name / "config.yaml").read_text()) for name in losses]
    points = [(config["train"]["lr"], config["seed"]) for config in saved]
    assert points == [(3e-3, 0), (3e-3, 1), (3e-2, 0), (3e-2, 1)]
    assert saved[0]["model"] == {"widths": [8, 16]} and saved[0]["data"]["source"] == "parquet"

    name, loss = losses.popitem()
    again = run_python(SCRIPT, tmp_path / "again", "--config", tmp_path / name / "config.yaml")
    assert f"Final loss {loss}." in again.stdout
