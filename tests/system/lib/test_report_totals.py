"""Every figure of `gpulogd report`, worked out again with pandas."""

import io
import json
import os
import subprocess

import pandas as pd
import pytest

ZONE = "America/New_York"
DEVICE_KEYS = {
    "gpu": ["host", "gpu_uuid"],
    "host": ["host"],
    "day": ["day"],
    "month": ["month"],
}


@pytest.fixture(scope="module", params=["generated", "recorded"])
def logs(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp(request.param)
    if request.param == "generated":
        history = [os.environ["HISTORY"], directory, "--interval=600", "--gpus=4"]
        # Over the end of a month and a change of the clocks, plain and gzipped.
        for flags in (["--start=2026-02-26"], ["--start=2026-03-05", "--gzip"]):
            subprocess.run([*history, "--hosts=2", "--days=6", *flags], check=True)
    else:
        record = ["--demo", "--interval=100ms", "--count=40", "--log-dir", directory]
        subprocess.run([os.environ["GPULOGD"], *record], check=True, timeout=300)
    return directory


def table(logs, name):
    rows = pd.concat(map(pd.read_csv, sorted(logs.glob(f"{name}-*.csv*"))))
    rows["start"] = pd.to_datetime(rows.interval_start).dt.tz_convert(ZONE)
    rows["day"] = rows.start.dt.strftime("%Y-%m-%d")
    rows["month"] = rows.start.dt.strftime("%Y-%m")
    return rows.reset_index(drop=True)


def report(logs, *flags):
    command = [os.environ["GPULOGD"], "report", logs, "--timezone", ZONE, *flags]
    text, rows = (
        subprocess.check_output([*command, "--strict", "--format", name], text=True)
        for name in ("json", "csv")
    )
    assert json.loads(text)["warnings"] == []
    rows = pd.read_csv(io.StringIO(rows))
    assert list(rows) == list(json.loads(text)["rows"][0])
    return rows


def assert_same(reported, expected):
    pd.testing.assert_frame_equal(
        reported[list(expected)].sort_index().astype(float),
        expected.sort_index().astype(float),
        rtol=1e-7,
        atol=1e-9,
        check_index_type=False,
    )


def gpu_figures(rows):
    def mean(column):
        known = rows[rows[column].notna()]
        return (known[column] * known.duration_s).sum() / known.duration_s.sum()

    return pd.Series(
        {
            "samples": len(rows),
            "hours": rows.duration_s.sum() / 3600,
            "mean_util_pct": mean("gpu_util_pct"),
            "peak_memory_mib": rows.memory_used_max_mib.max(),
            "mean_power_w": mean("power_w"),
            "energy_kwh": rows.energy_j.sum(min_count=1) / 3.6e6,
            "throttled_hours": rows.throttled_s.sum(min_count=1) / 3600,
        }
    )


def process_figures(rows, keys):
    groups = rows.fillna(dict.fromkeys(keys, "(none)")).groupby(keys)
    return pd.DataFrame(
        {
            "gpu_hours": groups.gpu_time_s.sum() / 3600,
            "idle_gpu_hours": groups.idle_time_s.sum(min_count=1) / 3600,
            "energy_kwh": groups.energy_j.sum(min_count=1) / 3.6e6,
            "peak_process_memory_mib": groups.gpu_memory_max_mib.max(),
        }
    )


@pytest.mark.parametrize("by", ["gpu", "host", "day", "month", "day,gpu"])
def test_figures_of_the_gpus(logs, by):
    keys = [column for key in by.split(",") for column in DEVICE_KEYS[key]]
    expected = table(logs, "gpus").groupby(keys).apply(gpu_figures)
    assert_same(report(logs, "--by", by).set_index(keys), expected)


@pytest.mark.parametrize(
    "by", ["user", "job", "container", "pod", "unit", "process", "day,user", "gpu,job"]
)
def test_figures_of_the_processes_add_up_to_the_gpus(logs, by):
    columns = DEVICE_KEYS | {"process": ["host", "process_id"]}
    keys = [column for key in by.split(",") for column in columns.get(key, [key])]
    rows, gpus = report(logs, "--by", by), table(logs, "gpus")
    processes = table(logs, "processes").astype(dict.fromkeys(keys, object))
    charged = rows[rows[keys[-1]] != "(no process)"].set_index(keys)
    assert_same(charged, process_figures(processes, keys))
    assert rows.gpu_hours.sum() == pytest.approx(gpus.duration_s.sum() / 3600)
    assert rows.energy_kwh.sum() == pytest.approx(gpus.energy_j.sum() / 3.6e6)


def test_filters(logs):
    rows = table(logs, "processes")
    since, until = rows.start.quantile([0.3, 0.7], interpolation="nearest")
    rows = rows[(rows.start >= since) & (rows.start < until) & (rows.gpu_index < 2)]
    user, host = rows.iloc[0][["user", "host"]]
    rows = rows[(rows.user == user) & (rows.host == host)]
    flags = ["--since", since.isoformat(), "--until", until.isoformat(), "--gpus=0,1"]
    reported = report(logs, "--by=day", "--user", user, "--host", host, *flags)
    assert_same(reported.set_index("day"), process_figures(rows, ["day"]))
