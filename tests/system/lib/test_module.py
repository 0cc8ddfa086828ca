"""The Python module `gpulogd`, wherever it is imported from."""

import datetime
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import gpulogd
import pandas as pd
import pytest
from nvml_sim import Simulator, busy_machine, wait_until

DOCS = Path(__file__).parents[3] / "docs"
TYPES = {"time": r"datetime64.*UTC", "integer": "Int64", "decimal": "float64", "text": "string"}


@pytest.fixture
def simulator(tmp_path, monkeypatch):
    """Two GPUs, the first of which this process is on."""
    simulator = Simulator(tmp_path, busy_machine(2, [os.getpid()]))
    monkeypatch.setenv("GPULOGD_NVML_LIBRARY", str(simulator.library))
    monkeypatch.setenv("NVML_SIM", simulator.env["NVML_SIM"])
    monkeypatch.delenv("GPULOGD_MARKS", raising=False)
    monkeypatch.chdir(tmp_path)
    return simulator


@pytest.fixture
def logs(simulator):
    flags = ["--host", "NA", "--interval", "50ms", "--count", "4"]
    subprocess.run(simulator.recorder(*flags), env=simulator.env, check=True, timeout=120)
    return simulator.logs


def wait_for_polls(simulator):
    enough = simulator.usage("GetMemoryInfo")[0] + 10
    wait_until("polls", lambda: simulator.usage("GetMemoryInfo")[0] >= enough)


@pytest.mark.filterwarnings("ignore:.*these logs have no")
def test_every_column_of_every_table_has_the_manuals_type(logs):
    manual = (DOCS / "log-format.md").read_text()
    tables = re.findall(r"<!-- generated: (\w+) -->\n\n(.*?)\n\n", manual, flags=re.DOTALL)
    assert {"gpus", "processes", "mig", "runs", "hosts"} <= dict(tables).keys()
    for table, text in tables:
        columns = re.findall(r"^\| `(\w+)` \| (\w+) \|", text, flags=re.MULTILINE)
        rows = gpulogd.load(table, logs)
        assert list(rows) == [name for name, _ in columns]
        for name, kind in columns:
            assert re.match(TYPES[kind], str(rows[name].dtype)), f"{table}.{name}"


def test_text_stays_as_it_was_and_unknown_is_missing(logs):
    [path] = logs.glob("processes-*")
    rows = pd.read_csv(path, dtype=str, keep_default_na=False)
    rows.assign(command="'-bash", process_name="'tis", energy_j="").to_csv(path, index=False)
    rows = gpulogd.load("processes", str(logs))
    assert set(zip(rows.host, rows.command, rows.process_name)) == {("NA", "-bash", "'tis")}
    assert rows.energy_j.isna().all() and rows.pid.tolist() == [os.getpid()] * 4


def test_any_filter_is_a_keyword(logs):
    rows = gpulogd.load("gpus", logs)
    assert len(rows) == 8
    assert len(gpulogd.load("gpus", logs, gpus=1, since="7d", user=None, strict=False)) == 4
    assert len(gpulogd.load("gpus", logs, gpus=[0, 1], since=datetime.timedelta(days=1))) == 8
    assert len(gpulogd.load("gpus", logs, since=rows.interval_start.max())) == 2
    assert set(gpulogd.load("gpus", logs, last=True, held=True).gpu_index) == {0}
    with pytest.warns(UserWarning, match="no rows match --user nobody") as caught:
        assert gpulogd.load("processes", logs, user="nobody").empty
    assert caught[0].filename == __file__
    for keywords, cause in [({"since": "soon"}, "expected 7d"), ({"usr": "a"}, "--user")]:
        with pytest.raises(gpulogd.Error, match=cause):
            gpulogd.load("gpus", logs, **keywords)
    with pytest.raises(gpulogd.Error, match="No such file"):
        gpulogd.load("gpus", "-missing/logs")


def test_a_block_is_measured_by_itself_with_its_phases(simulator):
    earlier = b"x" * 600_000_000
    del earlier
    before_mib = int(re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
    with gpulogd.measure(label="bs8", poll="20ms") as run:
        gpulogd.mark("load")
        data = b"x" * 200_000_000
        wait_for_polls(simulator)
        gpulogd.mark("eval\n2")
        del data
        wait_for_polls(simulator)
    assert run["peak_cpu_memory_mib"] == pytest.approx(before_mib + 191, abs=30)
    assert (run["label"], run["peak_gpu_memory_mib"], run["gpu_count"]) == ("bs8", 64, 1)
    assert [phase["name"] for phase in run["phases"]] == ["load", "eval 2"]


def test_a_block_that_raises_is_measured_and_a_bad_option_runs_nothing(simulator):
    with pytest.raises(MemoryError), gpulogd.measure() as run:
        raise MemoryError
    assert run["elapsed_time"] > 0
    with pytest.raises(gpulogd.Error, match="--poll"), gpulogd.measure(poll="often"):
        pytest.fail("the block ran")


def test_a_mark_is_a_phase_under_gpulogd_time_and_nothing_elsewhere(simulator, monkeypatch):
    script = "import gpulogd, sys; gpulogd.mark('eval'); assert 'pandas' not in sys.modules"
    command = [os.environ["GPULOGD"], "time", "--json", sys.executable, "-c", script]
    report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert [phase["name"] for phase in report["phases"]] == ["eval"]
    gpulogd.mark("eval")
    monkeypatch.setenv("GPULOGD_MARKS", "gone")
    gpulogd.mark("eval")
    assert not Path("gone").exists()


def test_the_manuals_examples_run(logs, capsys):
    logs.rename("gpulogd-logs")
    text = (DOCS / "python.md").read_text()
    blocks = re.findall(r"^```python\n(.*?)^```", text, flags=re.MULTILINE | re.DOTALL)
    names = {"train": lambda: None, "evaluate": lambda: None}
    for block in blocks:
        exec(block, names)
    assert len(names["rows"]) == 4 and len(names["run"]["phases"]) == 2
    assert "gpu_time_s" in capsys.readouterr().out
