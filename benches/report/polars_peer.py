"""The totals of `report --by user` in polars. Its time leaves out Python's start and the import."""

import json
import sys
import time

import polars as pl


def main(directory: str) -> None:
    started = time.perf_counter()
    users = (
        pl.scan_csv(f"{directory}/processes-*")
        .group_by("user")
        .agg(
            pl.col("gpu_time_s", "idle_time_s", "energy_j").sum(),
            pl.col("gpu_memory_max_mib").max(),
        )
        .collect(engine="streaming")
    )
    gpus = (
        pl.scan_csv(f"{directory}/gpus-*")
        .select(pl.col("duration_s", "energy_j").sum())
        .collect(engine="streaming")
    )
    hours = dict(zip(users["user"], users["gpu_time_s"] / 3600, strict=True))
    hours["(no process)"] = gpus["duration_s"][0] / 3600 - sum(hours.values())
    json.dump({"seconds": time.perf_counter() - started, "hours": hours}, sys.stdout)


if __name__ == "__main__":
    main(sys.argv[1])
