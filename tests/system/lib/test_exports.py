"""Each format, read by a program that shares no code with gpulogd, against the source."""

import csv
import io
import os
import subprocess

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

TABLES = ["gpus", "processes", "mig", "activity", "reservations", "runs", "hosts", "events"]
TIMES = ["timestamp", "interval_start", "process_start", "run_start"]
ZONE = "Europe/Paris"
AWKWARD = ["=1+1", "@SUM(A1)", "007", "1e5", 'a,"b"; <c> & é😀', "_x000D_"]
MIG = """\
timestamp,interval_start,host,gpu_index,gpu_uuid,mig_uuid,profile,gpu_instance,\
compute_instance,duration_s,process_count,memory_used_mib,memory_used_max_mib,memory_total_mib
2026-03-28T00:01:00.250Z,2026-03-28T00:00:00.000Z,mig-01,0,GPU-m,MIG-a,1g.10gb,7,0,60.25,,5.5,6.0,9728.0
"""


def gpulogd(*arguments):
    command = [os.environ["GPULOGD"], *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def read_csv(source):
    frame = pd.read_csv(source, keep_default_na=False, na_values=[""])
    for name in frame.columns.intersection(TIMES):
        frame[name] = pd.to_datetime(frame[name], utc=True)
    return frame


def plain(frame):
    """Rows of Python values, so that only values are compared and not dtypes."""
    return frame.astype(object).where(frame.notna(), None).values.tolist()


def assert_same(seen, expected):
    assert list(seen.columns) == list(expected.columns)
    assert len(expected) > 0
    assert plain(seen) == plain(expected)


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """Two hosts over the night in which Paris changes its clocks, with awkward text."""
    directory = tmp_path_factory.mktemp("logs")
    shape = "--hosts 2 --gpus 2 --days 2 --interval 600 --start 2026-03-28"
    subprocess.run([os.environ["HISTORY"], directory, *shape.split()], check=True)
    (directory / "mig-mig-01-20260328T000000Z.csv").write_text(MIG)
    path = min(directory.rglob("processes-*.csv"))
    rows = list(csv.reader(io.StringIO(path.read_text())))
    for row, text in zip(rows[1:], AWKWARD):
        row[-1] = "'" + text if text[0] in "=@" else text
    with path.open("w") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)
    return directory


def source(logs, table, guarded=False):
    frame = pd.concat(map(read_csv, sorted(logs.rglob(f"{table}-*.csv"))))
    order = ["timestamp", "host"] + ([] if table in ["runs", "hosts", "events"] else ["gpu_index"])
    if "command" in frame and not guarded:
        frame["command"] = frame["command"].str.removeprefix("'")
    return frame.sort_values(order, kind="stable").reset_index(drop=True)


def running(logs):
    """Running compute processes, each with its GPU's row."""
    rows = source(logs, "processes")
    rows = rows[(rows.running == 1) & rows.kind.str.contains("compute|mps")]
    keys = ["timestamp", "gpu_uuid"]
    return rows.merge(source(logs, "gpus"), on=keys, suffixes=("_process", ""))


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz"])
def test_pandas_reads_csv(logs, tmp_path, table, name):
    gpulogd("export", logs, "--table", table, "-o", tmp_path / name)
    assert_same(read_csv(tmp_path / name), source(logs, table, guarded=True))


@pytest.mark.parametrize("table", TABLES)
def test_pyarrow_reads_parquet(logs, tmp_path, table):
    gpulogd("export", logs, "--table", table, "-o", tmp_path / "out.parquet")
    file = pq.ParquetFile(tmp_path / "out.parquet")
    assert_same(file.read().to_pandas(), source(logs, table))
    whole_number = {"runs": "uid", "hosts": "cpu_count"}.get(table, "gpu_index")
    types = [file.schema_arrow.field(n).type for n in ["timestamp", "host", whole_number]]
    assert types == [pa.timestamp("us", "UTC"), pa.string(), pa.int64()]
    assert file.metadata.row_group(0).column(0).compression == "ZSTD"


def test_duckdb_reads_a_tree_that_two_hosts_wrote_twice(logs, tmp_path):
    for host in ["demo-01", "demo-02", "mig-01"] * 2:
        flags = ["--format", "parquet", "--partitioned", "--host", host]
        gpulogd("export", logs, *flags, "-o", tmp_path)
    for table in TABLES:
        start = "timestamp" if table == "events" else "interval_start"
        query = f"""SELECT date::TEXT, host, count(*), sum(epoch_ms(timestamp))
                    FROM read_parquet('{tmp_path}/{table}/*/*.parquet', hive_partitioning = true)
                    GROUP BY ALL ORDER BY ALL"""
        rows = source(logs, table)
        millis = rows.timestamp.dt.as_unit("ms").astype("int64")
        groups = millis.groupby([rows[start].dt.strftime("%F"), rows.host])
        expected = [(*key, len(group), group.sum()) for key, group in groups]
        assert duckdb.sql(query).fetchall() == expected
    whole = pq.read_table(tmp_path / "gpus").drop_columns("date").to_pandas()
    whole = whole.sort_values(["timestamp", "host", "gpu_index"])
    assert_same(whole, source(logs, "gpus"))


def test_openpyxl_reads_the_workbook(logs, tmp_path):
    gpulogd("export", logs, "--timezone", ZONE, "-o", tmp_path / "out.xlsx")
    book = openpyxl.load_workbook(tmp_path / "out.xlsx")
    assert book.sheetnames == ["summary", *TABLES]
    for table in TABLES:
        sheet, expected = book[table], source(logs, table)
        for name in expected.columns.intersection(TIMES):
            expected[name] = expected[name].dt.tz_convert(ZONE).dt.tz_localize(None)
        header, *rows = sheet.values
        seen = pd.DataFrame(rows, columns=header)
        if "command" in seen:
            # openpyxl leaves the format's own escape for an underscore in inline text.
            seen["command"] = seen["command"].str.replace("_x005F_", "_")
        assert_same(seen, expected)
        assert (sheet.freeze_panes, sheet.auto_filter.ref) == ("B2", sheet.dimensions)
        assert not any(cell.data_type == "f" for row in sheet for cell in row)
    totals = [row for row in book["summary"].values if row[0] == "Total"]
    hours = pytest.approx(source(logs, "gpus").duration_s.sum() / 3600)
    assert (totals[0][3], totals[1][1]) == (hours, hours)


def test_numpy_reads_the_array(logs, tmp_path):
    gpulogd("export", logs, "-o", tmp_path / "out.npy")
    array, rows = np.load(tmp_path / "out.npy"), running(logs)
    assert array.dtype == np.uint64 and array.flags.c_contiguous
    assert array.shape == (len(rows), 8)
    count = rows.groupby(["timestamp", "gpu_uuid"]).pid.transform("size")
    micros = rows.timestamp.dt.as_unit("us").astype("int64")
    exact = np.column_stack([micros, rows.gpu_index, rows.pid, count])
    np.testing.assert_array_equal(array[:, [0, 1, 5, 7]], exact.astype(np.uint64))
    used, total = rows.memory_used_mib + rows.memory_reserved_mib, rows.memory_total_mib
    mib = np.column_stack([total - used, total, used, rows.gpu_memory_mib]).clip(0)
    np.testing.assert_allclose(array[:, [2, 3, 4, 6]] / 2**20, mib, rtol=0, atol=2e-4)


def test_pandas_reads_the_nvml_py_layout(logs):
    text = gpulogd("export", logs, "--layout", "nvml-py", "--timezone", ZONE, "-o", "-")
    rows = running(logs)
    timed = rows.throttle_sw_power_cap_s * 2 >= rows.duration_s
    seen = rows.throttle_reasons.str.contains("sw_power_cap")
    capped = timed.where(rows.duration_s > 0, seen)
    assert capped.any() and not capped.all()
    expected = {
        "time_stamp": rows.timestamp.dt.tz_convert(ZONE).dt.strftime("%F %T.%f"),
        "gpu_uuid": rows.gpu_uuid,
        "pid": rows.pid,
        "used_gpu_memory_MiB": np.floor(rows.gpu_memory_mib + 0.5),
        "used_power_W": np.floor(rows.power_w + 0.5),
        "GPU_Util_%": np.floor(rows.gpu_util_pct + 0.5),
        "sw_power_cap": capped.map({True: "ON", False: "OFF"}),
    }
    frame = read_csv(io.StringIO(text))
    assert_same(frame.drop(columns="hw_slowdown"), pd.DataFrame(expected))


def test_resampling_agrees_with_pandas(logs):
    merged = read_csv(io.StringIO(gpulogd("export", logs, "--resample", "1h", "-o", "-")))
    rows = source(logs, "gpus")
    rows["weighted"] = rows.gpu_util_pct * rows.duration_s
    groups = rows.groupby([rows.interval_start.dt.floor("1h"), "gpu_uuid"])
    expected = groups.agg(
        energy_j=("energy_j", "sum"),
        throttled_s=("throttled_s", "sum"),
        power_max_w=("power_max_w", "max"),
        memory_used_mib=("memory_used_mib", "last"),
    )
    expected["gpu_util_pct"] = groups.weighted.sum() / groups.duration_s.sum()
    merged = merged.set_index([merged.interval_start.dt.floor("1h"), "gpu_uuid"])
    assert len(merged) == len(expected) < len(rows)
    seen = merged.loc[expected.index, expected.columns]
    np.testing.assert_allclose(seen, expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("table", "keys", "sums", "means"),
    [
        ("activity", [], ["pcie_rx_mib"], ["sm_active_pct", "tensor_active_pct"]),
        ("reservations", ["job", "account"], ["reserved_time_s", "unused_time_s"], []),
    ],
)
def test_activity_and_reservations_are_resampled(logs, table, keys, sums, means):
    def hourly(rows):
        rows[means] = rows[means].mul(rows.duration_s, axis=0)
        groups = rows.groupby([rows.interval_start.dt.floor("1h"), "gpu_uuid", *keys])
        return groups[["duration_s", *sums, *means]].sum()

    flags = ["--table", table, "--resample", "1h", "-o", "-"]
    merged = read_csv(io.StringIO(gpulogd("export", logs, *flags)))
    rows = source(logs, table)
    expected = hourly(rows)
    assert len(merged) == len(expected) < len(rows)
    pd.testing.assert_frame_equal(hourly(merged), expected, rtol=1e-3)


def test_openpyxl_reads_the_bill(logs, tmp_path):
    flags = ["--bill=reserved", "--price-per-gpu-hour=h100=2.5", "--price-per-kwh=0.2", "--pue=1.5"]
    gpulogd("report", logs, *flags, "-o", tmp_path / "bill.xlsx")
    sheets = pd.read_excel(tmp_path / "bill.xlsx", sheet_name=None)
    assert list(sheets) == ["summary", "by account", "by user", "by job", "by model"]
    gpus = source(logs, "gpus")
    cost = pytest.approx(gpus.duration_s.sum() / 3600 * 2.5 + gpus.energy_j.sum() / 3.6e6 * 0.3)
    facts = dict(sheets.pop("summary").iloc[:, :2].values)
    assert 0 < facts["Owed"] < facts["Cost"] == pytest.approx(facts["Owed"] + facts["Their cost"])
    for key in ["account", "user", "job"]:
        assert sheets[f"by {key}"].Owed.iloc[-1] == pytest.approx(facts["Owed"])
    jobs = sheets["by job"][sheets["by job"].Job.str.startswith("slurm:")]
    assert len(jobs) and (jobs.From < jobs.To).all() and jobs.Model.notna().all()
    assert (facts["Cost"], facts["GPUs"], facts["Per kWh"]) == (cost, 4, 0.2)
    assert facts["Per GPU-hour, Simulated H100 80GB"] == 2.5
    assert 0.5 < facts["Time covered by the logs"] <= 1
    assert facts["From"].day == 28 and any("unused" in str(name) for name in facts)
    for sheet in sheets.values():
        assert (sheet.iloc[-1, 0], sheet.Cost.iloc[-1], sheet.Cost[:-1].sum()) == (
            "Total",
            cost,
            cost,
        )
    accounts = read_csv(
        io.StringIO(gpulogd("report", logs, *flags, "--by=account", "--format=csv"))
    )
    assert list(sheets["by account"].Account[:-1]) == list(accounts.account)
    assert list(sheets["by account"].Cost[:-1]) == pytest.approx(list(accounts.cost))


@pytest.mark.parametrize("by", ["day,gpu", "day,user", "job", "account"])
def test_report_gives_the_same_totals_after_resampling(logs, tmp_path, by):
    flags = ["--timezone", ZONE]
    for table in ["gpus", "processes", "reservations"]:
        out = tmp_path / f"{table}-all-20260328T000000Z.csv"
        gpulogd("export", logs, "--table", table, "--resample", "1d", *flags, "-o", out)
    before, after = (
        read_csv(io.StringIO(gpulogd("report", it, "--by", by, "--format", "csv", *flags)))
        for it in (logs, tmp_path)
    )
    before, after = (it.drop(columns="samples", errors="ignore") for it in (before, after))
    pd.testing.assert_frame_equal(after, before, atol=1e-4)
