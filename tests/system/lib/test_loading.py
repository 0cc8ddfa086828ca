"""The manual's Python blocks, run as printed on rotated logs from a mix of hardware."""

import csv
import gzip
import os
import re
import shutil
import subprocess
from collections import Counter
from datetime import datetime
from pathlib import Path

import pandas as pd
import pytest
from nvml_sim import Simulator, busy_machine, wait_until

ROOT = Path(__file__).parents[3]
TABLES = ["gpus", "processes", "mig", "activity", "reservations", "runs", "hosts", "events"]
NO_ENERGY_USER = "uid:3999999"
UNSUPPORTED = (
    "memory_total_mib util_pct encoder_util_pct decoder_util_pct power_w power_limit_w energy_j "
    "temperature_c memory_temperature_c fan_pct sm_clock_mhz memory_clock_mhz pstate "
    "throttle_reasons throttle_ns ecc_errors"
)
# The log format's types, spelt out so that the recipes' rule is checked against something else.
TIMES = {"timestamp", "interval_start", "process_start", "run_start"}
INTEGERS = set(
    re.findall(
        r"\w+",
        "gpu_index process_count temperature_c memory_temperature_c fan_pct sm_clock_mhz pstate "
        "memory_clock_mhz ecc_corrected ecc_uncorrected pid running uid gpu_instance code "
        "compute_instance oom_kill_count exit_code cpu_count",
    )
)
TEXTS = set(
    re.findall(
        r"\w+",
        "host gpu_uuid gpu_name status energy_source throttle_reasons pci_bus_id driver_version "
        "mig_uuid user process_name kind device_throttle_reasons job job_step container pod unit "
        "process_id command profile severity event message owner pod_name account partition "
        "run_id name pids ram_source ending array_task",
    )
)


def add_process(proc, pid, uid, cmdline):
    directory = proc / str(pid)
    directory.mkdir(parents=True)
    (directory / "stat").write_text(f"{pid} (null) S 1{' 0' * 17} 500{' 0' * 30}\n")
    (directory / "status").write_text(f"Name:\tnull\nUid:\t{uid}\t{uid}\t{uid}\t{uid}\n")
    (directory / "comm").write_text("null\n")
    (directory / "cmdline").write_bytes(cmdline)


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    """Logs of three hosts. The bare ones sort first and last, and have misleading names."""
    directory = tmp_path_factory.mktemp("recorded")
    add_process(directory / "proc", 100, 3999999, b"1e5\0")
    add_process(directory / "proc", 101, 0, b"python\0-c\0print(\"a,b\", 'c')\n\\\xff\0")
    full = busy_machine(2, [101, 102])
    full["gpus"][0] |= {"has_gpm": True, "activity": {"metrics": {1: 99, 2: 41, 21: 900}}}
    instance = {"uuid": "MIG-1", "slices": 1, "memory_total_mib": 9984}
    holder = instance | {"processes": [{"pid": 103, "memory_mib": 500}]}
    sibling = instance | {"uuid": "MIG-2", "compute_instance": 1}
    other = instance | {"uuid": "MIG-3", "gpu_instance": 1, "memory_other_mib": 9}
    full["gpus"].append({"mig": [holder, sibling, other]})
    (directory / "jobs").mkdir()
    for job, more in [(1, "uid=0\naccount=NA"), (2, "")]:
        (directory / f"jobs/{job}").write_text(f"job=slurm:{job}\ngpus=MIG-{job + 1}\n{more}")
        (directory / f"jobs/{job}").chmod(0o644)
    bare = dict.fromkeys(UNSUPPORTED.split())
    bare = {"gpus": [bare | {"processes": [{"pid": 100, "memory_mib": None}]}]}
    for host, scenario in [("007", bare), ("NA", full), ("null", bare)]:
        simulator = Simulator(directory, scenario)
        flags = [
            "--host",
            host,
            "--proc-root",
            str(directory / "proc"),
            "--interval",
            "50ms",
            "--reservations-dir",
            str(directory / "jobs"),
        ]
        command = simulator.recorder(*flags, "--count", "40", "--max-file-size", "4KiB")
        subprocess.run(command, env=simulator.env, check=True, timeout=120)
    assert len(list(simulator.logs.glob("gpus-*"))) > 6
    return simulator


@pytest.fixture(scope="session", params=["plain", "gzipped", "mixed"])
def logs(request, recorded, tmp_path_factory):
    directory = tmp_path_factory.mktemp(request.param) / "gpulogd-logs"
    shutil.copytree(recorded.logs, directory)
    hosts = {"plain": [], "gzipped": ["007", "NA", "null"], "mixed": ["007"]}[request.param]
    for host in hosts:
        # The recorder does the compressing, at start-up. What it records meanwhile is removed.
        expected = {f"{path}.gz" for path in directory.glob(f"*-{host}-*.csv")}
        command = [
            os.environ["GPULOGD"],
            "--demo",
            "--host",
            host,
            "--log-dir",
            str(directory),
        ]
        with recorded.run([*command, "--compress-after", "0s", "--interval", "1h"]) as recorder:
            wait_until("gzip", lambda names=expected: all(map(os.path.exists, names)))
            recorder.terminate()
            assert recorder.wait(60) == 0
        for path in directory.glob(f"*-{host}-*"):
            if str(path) not in expected:
                path.unlink()
    shutil.copytree(directory, directory.with_name("gpulogd-demo"))
    return directory


def cells(logs, table):
    """The table's text by column, read with the standard library alone."""
    rows = []
    for path in logs.glob(f"{table}-*"):
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", newline="") as file:
            rows += csv.DictReader(file)
    return {name: [row[name] for row in rows] for name in rows[0]}


def run_blocks(page, *sections):
    """Runs a page's blocks, or those of some sections. Gives their names and what they printed."""
    parts = re.split(r"^## ", (ROOT / page).read_text(), flags=re.MULTILINE)
    text = "".join(part for part in parts if part.startswith(sections or ""))
    blocks = re.findall(r"^```python\n(.*?)^```", text, flags=re.MULTILINE | re.DOTALL)
    assert blocks, f"{page} has no Python under {sections}"
    printed = []
    names = {"print": lambda *values: printed.extend(values) or print(*values)}
    for block in blocks:
        exec(block, names)
    return names, printed


def as_columns(frame):
    """Any of the three libraries' tables, as Python values by column, and the types' names."""
    if isinstance(frame, pd.DataFrame):
        values = {name: [None if pd.isna(it) else it for it in frame[name]] for name in frame}
        return values, frame.dtypes.astype(str).to_dict()
    if hasattr(frame, "fetchall"):
        rows = frame.fetchall()
        columns = [[row[at] for row in rows] for at in range(len(frame.columns))]
        types = map(str, frame.types)
        return dict(zip(frame.columns, columns)), dict(zip(frame.columns, types))
    frame = frame.lazy().collect()
    return frame.to_dict(as_series=False), {name: str(it) for name, it in frame.schema.items()}


def expectation(column):
    """The type's name in any of the libraries, and how a cell becomes a value."""
    if column in TIMES:
        return r"(?i)datetime.*UTC|TIMESTAMP WITH TIME ZONE", datetime.fromisoformat
    if column in INTEGERS:
        return r"Int64|BIGINT", int
    return (r"(?i)string|VARCHAR", str) if column in TEXTS else (r"(?i)float64|DOUBLE", float)


@pytest.mark.parametrize("library", ["pandas", "polars", "DuckDB"])
def test_a_recipe_keeps_every_type_and_value(logs, library, monkeypatch):
    monkeypatch.chdir(logs.parent)
    names, _ = run_blocks("docs/loading.md", "Column types", library)
    for table in TABLES:
        values, types = as_columns(names["load"](table))
        for column, texts in cells(logs, table).items():
            type_name, parse = expectation(column)
            assert re.match(type_name, types[column]), f"{table}.{column}"
            expected = Counter(parse(text) if text else None for text in texts)
            assert Counter(values[column]) == expected, f"{table}.{column}"

    by_user = names["by_user"]
    totals, _ = as_columns(by_user.reset_index() if library == "pandas" else by_user)
    energy = dict(zip(totals["user"], totals["energy_j"], strict=True))
    assert energy.pop(NO_ENERGY_USER) is None
    assert energy.keys() == {"root", "(unknown)"}
    joules = sum(float(text) for text in cells(logs, "processes")["energy_j"] if text)
    assert sum(energy.values()) == pytest.approx(joules) and joules > 0
    if library == "pandas":
        reserved = names["reserved_hours"].reserved_time_s
        seconds = sum(map(float, cells(logs, "reservations")["reserved_time_s"]))
        assert len(reserved) == 2 and reserved["NA"] > 0
        assert 3600 * reserved.sum() == pytest.approx(seconds)
        assert list(names["hourly_util_pct"].dropna().round(6).unique()) == [87]
        summed = names["mig_memory"].drop_duplicates().to_dict("records")
        assert summed == [{"memory_used_mib": 509, "memory_total_mib": 2 * 9984}]


def copy_by_host(logs, directory, tables):
    """Lays some tables out as `--log-dir 'gpulogd-logs/{host}'` does."""
    for table in tables:
        for path in logs.glob(f"{table}-*"):
            host = directory / "gpulogd-logs" / path.name.split("-")[1]
            host.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, host)


@pytest.mark.parametrize("library", ["pandas", "polars", "DuckDB"])
def test_a_table_without_files_loads_as_an_empty_one(recorded, library, tmp_path, monkeypatch):
    copy_by_host(recorded.logs, tmp_path, ["gpus", "events"])
    monkeypatch.chdir(tmp_path)
    names, _ = run_blocks("docs/loading.md", "Column types", library)
    for table in ["mig", "processes", "activity", "reservations", "runs"]:
        values, types = as_columns(names["load"](table))
        assert values == {column: [] for column in cells(recorded.logs, table)}
        assert all(re.match(expectation(column)[0], types[column]) for column in types), types


def test_the_readme_reads_a_directory_for_each_host(recorded, tmp_path, monkeypatch):
    copy_by_host(recorded.logs, tmp_path, TABLES)
    monkeypatch.chdir(tmp_path)
    _, [by_user] = run_blocks("README.md")
    assert set(by_user.index) == set(cells(recorded.logs, "processes")["user"])


@pytest.mark.parametrize("page", ["README.md", "docs/loading.md"])
def test_no_logs_give_a_message_and_no_traceback(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="(?i)no (process|gpus)"):
        run_blocks(page)


def test_the_page_runs_from_top_to_bottom(logs, monkeypatch):
    monkeypatch.chdir(logs.parent)
    assert run_blocks("docs/loading.md")[1]


def test_the_readme_leaves_unknown_energy_unknown(logs, monkeypatch):
    monkeypatch.chdir(logs.parent)
    _, printed = run_blocks("README.md")
    tables = [pd.DataFrame(it) for it in printed if isinstance(it, pd.DataFrame | pd.Series)]
    [by_user] = [table for table in tables if NO_ENERGY_USER in table.index]
    energy = by_user.filter(regex="(?i)energy|kwh")
    assert energy.loc[NO_ENERGY_USER].isna().all() and energy.loc["root"].notna().any()
