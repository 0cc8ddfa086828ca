"""The same work in other programs: peers.py WORK LOGS OUTPUT.

It prints the seconds taken, which leave out starting Python and importing the libraries. The
memory includes them.
"""

import sys
import time
from pathlib import Path

import duckdb
import polars as pl

USED = pl.col("gpu_time_s", "idle_time_s", "energy_j").sum(), pl.max("gpu_memory_max_mib")


def scan(logs: Path, table: str, has_dates: bool = False) -> pl.LazyFrame:
    if (logs / table).is_dir():
        return pl.scan_parquet(f"{logs}/{table}/*/*.parquet")
    times = dict.fromkeys(["timestamp", "interval_start"], pl.Datetime("us", "UTC"))
    return pl.scan_csv(f"{logs}/{table}-*", schema_overrides=times if has_dates else None)


def write_hours(held: pl.LazyFrame, logs: Path, out: Path) -> None:
    """As `report` does, with a line for the GPUs' time that no process had."""
    gpus = scan(logs, "gpus").select(pl.col("duration_s", "energy_j").sum())
    lines, total = pl.collect_all([held, gpus], engine="streaming")
    key, free = lines.columns[0], total["duration_s"][0] - lines["gpu_time_s"].sum()
    lines = pl.concat(
        [lines, pl.DataFrame({key: "(no process)", "gpu_time_s": free})], how="diagonal"
    )
    reserved = pl.col("^(reserved|unused)_gpu_hours$")
    is_free = pl.col(key) == "(no process)"
    joules = pl.when(is_free).then(total["energy_j"][0] - pl.sum("energy_j")).otherwise("energy_j")
    figures = {
        "gpu_hours": pl.col("gpu_time_s") / 3600,
        "idle_gpu_hours": pl.col("idle_time_s") / 3600,
        "energy_kwh": joules / 3.6e6,
        "peak_process_memory_mib": pl.col("gpu_memory_max_mib"),
    }
    lines.select(key, reserved, **figures).write_csv(out)


def polars_users(logs: Path, out: Path) -> None:
    write_hours(scan(logs, "processes").group_by("user").agg(USED), logs, out)


def duckdb_users(logs: Path, out: Path) -> None:
    duckdb.sql(f"""COPY (
        WITH users AS (
            SELECT "user", sum(gpu_time_s) / 3600 AS gpu_hours,
                   sum(idle_time_s) / 3600 AS idle_gpu_hours, sum(energy_j) / 3.6e6 AS energy_kwh,
                   max(gpu_memory_max_mib) AS peak_process_memory_mib
            FROM '{logs}/processes/*/*.parquet' GROUP BY ALL)
        FROM users UNION ALL BY NAME
        SELECT '(no process)' AS "user",
               sum(energy_j) / 3.6e6 - (SELECT sum(energy_kwh) FROM users) AS energy_kwh,
               sum(duration_s) / 3600 - (SELECT sum(gpu_hours) FROM users) AS gpu_hours
        FROM '{logs}/gpus/*/*.parquet') TO '{out}'""")


def polars_accounts(logs: Path, out: Path) -> None:
    sums = pl.col("reserved_time_s", "unused_time_s", "reserved_energy_j").sum()
    reserved = scan(logs, "reservations").group_by("job", "account").agg(sums)
    jobs = scan(logs, "processes").group_by("job").agg(USED).join(reserved, on="job", how="full")
    accounts = jobs.group_by(pl.col("account").fill_null("(none)"))
    hours = (pl.sum("reserved_time_s") / 3600).replace(0, None).alias("reserved_gpu_hours")
    unused = (pl.sum("unused_time_s") / 3600).replace(0, None).alias("unused_gpu_hours")
    write_hours(accounts.agg(*USED, sums, hours, unused), logs, out)


def polars_csv(logs: Path, out: Path) -> None:
    scan(logs, "gpus").sort("timestamp").sink_csv(out)


def polars_parquet(logs: Path, out: Path) -> None:
    scan(logs, "gpus", has_dates=True).sort("timestamp").sink_parquet(out)


def polars_hourly(logs: Path, out: Path) -> None:
    means = pl.col("gpu_util_pct", "memory_util_pct", "power_w", "sm_clock_mhz")
    merged = [
        pl.first("interval_start"),
        pl.col("^(.*_s|energy_j|ecc_.*)$").sum(),
        pl.col("^(.*_max_.*|process_count|temperature_c)$").max(),
        (means * pl.col("duration_s")).sum() / pl.sum("duration_s"),
    ]
    gpus = scan(logs, "gpus", has_dates=True)
    rest = pl.exclude("host", "gpu_uuid", *gpus.select(merged).collect_schema()).last()
    hour = pl.col("interval_start").dt.truncate("1h").alias("hour")
    hours = gpus.group_by(hour, "host", "gpu_uuid").agg(*merged, rest)
    # gpulogd also joins the lists of reasons, and rounds the clock.
    hours = hours.drop("hour", "throttle_reasons", "sm_clock_mhz")
    hours.sort("timestamp").sink_csv(out, datetime_format="%FT%T%.3fZ")


def duckdb_tree(logs: Path, out: Path) -> None:
    out.mkdir()
    for table in {file.name.split("-")[0] for file in logs.glob("*.csv")}:
        start = "timestamp" if table == "events" else "interval_start"
        duckdb.sql(f"""COPY (SELECT *, {start}::DATE AS date FROM read_csv('{logs}/{table}-*'))
            TO '{out}/{table}' (FORMAT parquet, COMPRESSION zstd, PARTITION_BY (date, host))""")


if __name__ == "__main__":
    started = time.perf_counter()
    globals()[sys.argv[1]](*map(Path, sys.argv[2:]))
    print(time.perf_counter() - started)
