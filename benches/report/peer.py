"""The totals of `report --by user` in another engine: peer.py polars-csv|polars|duckdb DIRECTORY.

The time leaves out Python's start and the engine's import.
"""

import json
import sys
import time
from collections.abc import Callable

# Each user's GPU-seconds, and those of all the GPUs.
Totals = tuple[dict[str, float], float]


def polars_query(directory: str, is_csv: bool) -> Callable[[], Totals]:
    import polars as pl

    def scan(table: str) -> pl.LazyFrame:
        if is_csv:
            return pl.scan_csv(f"{directory}/{table}-*")
        return pl.scan_parquet(f"{directory}/{table}/*/*.parquet")

    def query() -> Totals:
        by_user = scan("processes").group_by("user")
        users = by_user.agg(
            pl.col("gpu_time_s", "idle_time_s", "energy_j").sum(),
            pl.col("gpu_memory_max_mib").max(),
        ).collect(engine="streaming")
        gpus = scan("gpus").select(pl.col("duration_s", "energy_j").sum())
        all_seconds = gpus.collect(engine="streaming")["duration_s"][0]
        return dict(zip(users["user"], users["gpu_time_s"], strict=True)), all_seconds

    return query


def duckdb_query(directory: str) -> Callable[[], Totals]:
    import duckdb

    database = duckdb.connect()

    def query() -> Totals:
        users = database.sql(
            f"""SELECT user, sum(gpu_time_s), sum(idle_time_s), sum(energy_j),
                       max(gpu_memory_max_mib)
                FROM '{directory}/processes/*/*.parquet' GROUP BY user"""
        ).fetchall()
        gpus = database.sql(
            f"SELECT sum(duration_s), sum(energy_j) FROM '{directory}/gpus/*/*.parquet'"
        ).fetchall()
        return {row[0]: row[1] for row in users}, gpus[0][0]

    return query


def main(engine: str, directory: str) -> None:
    if engine == "duckdb":
        query = duckdb_query(directory)
    else:
        query = polars_query(directory, engine == "polars-csv")
    started = time.perf_counter()
    seconds, all_seconds = query()
    elapsed = time.perf_counter() - started
    seconds["(no process)"] = all_seconds - sum(seconds.values())
    hours = {user: value / 3600 for user, value in seconds.items()}
    json.dump({"seconds": elapsed, "hours": hours}, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
