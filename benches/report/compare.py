"""Times `gpulogd report --by user` beside polars and DuckDB.

A full run takes about 25 minutes, most of it to make the logs, and needs 20 GiB of disk.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from statistics import median

from histories import FIRST_DAY, HOSTS, MONTH, TABLES, YEAR, Histories

Command = list[str | Path]


def run(command: Command) -> tuple[float, str]:
    started = time.perf_counter()
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True, text=True)
    return time.perf_counter() - started, output.stdout


def peak_mib(command: Command) -> float:
    """By GNU time, since a child of Python starts out as large as Python."""
    timed = ["/usr/bin/time", "--format=%M", *command]
    output = subprocess.run(timed, capture_output=True, check=True, text=True)
    return int(output.stderr.split()[-1]) / 1024


def in_turns(rounds: int, *contestants: Callable[[], float]) -> list[float]:
    """Each one's median, after a round that warms the page cache."""
    times = [[contestant() for contestant in contestants] for _ in range(rounds + 1)]
    return [median(column) for column in zip(*times[1:], strict=True)]


def show(what: str, ours: str, other: str = "", ratio: float | None = None) -> None:
    print(f"| {what} | {ours} | {other} | {'' if ratio is None else f'{ratio:.2f}'} |", flush=True)


class Benchmark:
    def __init__(self, gpulogd: Path, histories: Histories, rounds: int) -> None:
        self.gpulogd, self.histories, self.rounds = gpulogd, histories, rounds

    def report(self, logs: Path, *flags: str) -> Command:
        return [self.gpulogd, "report", logs, "--by=user", "--format=json", *flags]

    def beside_engine(self, what: str, logs: Path, engine: str) -> float:
        peer: Command = [sys.executable, Path(__file__).with_name("peer.py"), engine, logs]
        expected = json.loads(run(peer)[1])["hours"]
        rows = json.loads(run(self.report(logs))[1])["rows"]
        hours = {row["user"]: row["gpu_hours"] for row in rows}
        if hours.keys() != expected.keys() or not all(
            math.isclose(hours[user], expected[user], rel_tol=1e-7) for user in hours
        ):
            sys.exit(f"the totals differ: {hours} and {expected}")
        ours, theirs = in_turns(
            self.rounds,
            lambda: run(self.report(logs))[0],
            lambda: float(json.loads(run(peer)[1])["seconds"]),
        )
        mine = f"{ours:.2f} s, {peak_mib(self.report(logs)):.1f} MiB"
        show(what, mine, f"{engine}: {theirs:.2f} s, {peak_mib(peer):.0f} MiB", ours / theirs)
        return ours

    def beside_itself(self, what: str, asked: Command, other: str, base: Command) -> None:
        if json.loads(run(asked)[1])["rows"] != json.loads(run(base)[1])["rows"]:
            sys.exit(f"{what}: the totals differ from those of {other}")
        ours, theirs = in_turns(self.rounds * 3, lambda: run(asked)[0], lambda: run(base)[0])
        show(what, f"{ours * 1e3:.0f} ms", f"{other}: {theirs * 1e3:.0f} ms", ours / theirs)

    def csv(self) -> None:
        logs = self.histories
        month = logs.node_days(range(MONTH))
        files = [file for table in TABLES for file in month.glob(f"{table}-*")]
        rows = sum(file.read_bytes().count(b"\n") - 1 for file in files)
        mib = sum(file.stat().st_size for file in files) / 2**20
        self.beside_engine(f"A month of a node: {rows:,} rows, {mib:.0f} MiB", month, "polars-csv")
        self.beside_engine("The same, gzipped", logs.node_month_gzipped(), "polars-csv")
        joined = self.report(logs.node_month_joined())
        self.beside_itself("The same in one file", joined, "many files", self.report(month))
        since = f"--since={FIRST_DAY + timedelta(YEAR - 1)}T00:00:00Z"
        alone = self.report(logs.node_days(range(YEAR - 1, YEAR)))
        among = self.report(logs.node_year(), since)
        self.beside_itself("The last day of a year", among, "its files alone", alone)
        show("Memory for a year", f"{peak_mib(self.report(logs.node_year())):.1f} MiB")
        overview: Command = [self.gpulogd, "report", month]
        show("Memory for a month's overview", f"{peak_mib(overview):.1f} MiB")

    def parquet(self) -> None:
        logs, gpus = self.histories, HOSTS * 8
        month, year = logs.fleet_month(), logs.fleet_year()
        what = f"A month of {gpus} GPUs in Parquet"
        seconds = median(self.beside_engine(what, month, it) for it in ["polars", "duckdb"])

        day = FIRST_DAY + timedelta(MONTH // 2)
        that_day = [f"--since={day}T00:00:00Z", f"--until={day + timedelta(1)}T00:00:00Z"]
        among, alone = self.report(year, *that_day), self.report(logs.fleet_day(day))
        self.beside_itself("One day of a year", among, "its files alone", alone)
        host = next(logs.node_year_archive().glob("gpus/*/*.parquet")).stem
        among, alone = self.report(year, f"--host={host}"), self.report(logs.node_year_archive())
        self.beside_itself("One host of a year", among, "its files alone", alone)

        hourly = self.report(logs.fleet_month_hourly())
        overview: Command = [self.gpulogd, "report", month]
        hourly_s, overview_s = in_turns(
            self.rounds, lambda: run(hourly)[0], lambda: run(overview)[0]
        )
        show("The month, resampled by the hour", f"{hourly_s * 1e3:.0f} ms")
        show("The month's overview", f"{overview_s:.1f} s, {peak_mib(overview):.0f} MiB")
        scale = 1000 / gpus * YEAR / MONTH
        at_that_rate = f"{seconds * scale:.0f} s, or {hourly_s * scale:.1f} s by the hour"
        show("A year of 1,000 GPUs, at those rates", at_that_rate)


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/report/run", description=__doc__)
    for name in ["--gpulogd", "--history", "--scratch"]:
        parser.add_argument(name, type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--only", choices=["csv", "parquet"])
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the logs for the next run")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
        histories = Histories(args.gpulogd, args.history, args.keep or Path(scratch))
        benchmark = Benchmark(args.gpulogd, histories, args.rounds)
        print(f"{len(os.sched_getaffinity(0))} cores, warm cache.\n")
        print("| Work | gpulogd | Beside | Ratio |\n|---|---|---|---|")
        if args.only != "parquet":
            benchmark.csv()
        if args.only != "csv":
            benchmark.parquet()


if __name__ == "__main__":
    main()
