"""The manual's export line and queries, over many hosts, against `gpulogd report`."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

MANUAL = (Path(__file__).parents[3] / "docs/archive.md").read_text()
FIGURES = ["gpu_hours", "idle_gpu_hours", "energy_kwh"]


def printed(pattern, shared):
    return re.search(pattern, MANUAL, re.DOTALL)[1].replace("/shared", str(shared))


@pytest.fixture
def shared(tmp_path):
    """Twelve hosts over the turn of a month, each of which exports its own rows twice."""
    shape = ["--hosts=12", "--gpus=2", "--days=4", "--interval=600", "--start=2026-02-27"]
    subprocess.run([os.environ["HISTORY"], tmp_path / "flat", *shape], check=True)
    for path in list((tmp_path / "flat").rglob("*.csv")):
        host = tmp_path / "gpulogd" / re.search(r"demo-\d+", path.name)[0]
        host.mkdir(parents=True, exist_ok=True)
        path.rename(host / path.name)
    line = printed(r"\ngpulogd (export [^\n]*)", tmp_path)
    for host in 2 * list((tmp_path / "gpulogd").iterdir()):
        arguments = shlex.split(
            line.replace("$(hostname)", host.name).replace("yesterday", "2026-02")
        )
        subprocess.run([os.environ["GPULOGD"], *arguments], check=True)
    assert len(list(tmp_path.glob("gpu-history/processes/date=2026-03-01/*.parquet"))) == 12
    return tmp_path


def assert_same_as_report(rows, shared):
    flags = ["--since=2026-03", "--until=2026-04", "--timezone=UTC", "--by=user", "--format=json"]
    report = subprocess.check_output([os.environ["GPULOGD"], "report", shared / "gpulogd", *flags])
    expected = {row["user"]: [row[name] for name in FIGURES] for row in json.loads(report)["rows"]}
    del expected["(no process)"]
    assert len(expected) == len(rows) == 5
    for user, *figures in rows:
        assert figures == pytest.approx(expected[user], rel=1e-9), user


def test_duckdb(shared):
    import duckdb

    assert_same_as_report(duckdb.sql(printed(r"```sql\n(.*?)```", shared)).fetchall(), shared)


def test_spark(shared, monkeypatch):
    monkeypatch.chdir(shared)
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    monkeypatch.setenv(
        "PYSPARK_SUBMIT_ARGS", "--master local[2] --conf spark.ui.enabled=false pyspark-shell"
    )
    names = {}
    exec(printed(r"```python\n(.*?)```", shared), names)
    rows = names["by_user"].collect()
    names["spark"].stop()
    assert_same_as_report(rows, shared)
