"""Times `gpulogd report --by user` beside polars. It needs 7 GiB of disk while it runs."""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import date, timedelta
from pathlib import Path
from statistics import median

FIRST_DAY = date(2025, 1, 1)
YEAR = 365


def run(command: list[str | Path]) -> tuple[float, str]:
    started = time.perf_counter()
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True, text=True)
    return time.perf_counter() - started, output.stdout


def peak_mib(command: list[str | Path]) -> float:
    """By GNU time, since a child of Python starts out as large as Python."""
    timed = ["/usr/bin/time", "--format=%M", *command]
    output = subprocess.run(timed, capture_output=True, check=True, text=True)
    return int(output.stderr.split()[-1]) / 1024


def in_turns(rounds: int, *contestants: Callable[[], float]) -> list[float]:
    """Each one's median, after a round that warms the page cache."""
    times = [[contestant() for contestant in contestants] for _ in range(rounds + 1)]
    return [median(column) for column in zip(*times[1:], strict=True)]


def days_of(year: Path, days: range) -> Path:
    """A directory of links to some days' files."""
    directory = year.with_name(f"days-{days.start}-{days.stop}")
    directory.mkdir()
    for day in days:
        for file in year.glob(f"*-{FIRST_DAY + timedelta(day):%Y%m%d}T*"):
            os.link(file, directory / file.name)
    return directory


class Benchmark:
    def __init__(self, gpulogd: Path, rounds: int) -> None:
        self.gpulogd = gpulogd
        self.rounds = rounds
        self.missed = False

    def report(self, logs: Path, *flags: str) -> list[str | Path]:
        return [self.gpulogd, "report", logs, "--by=user", "--format=json", *flags]

    def row(self, what: str, ours: str, other: str, figure: float, most: float) -> None:
        self.missed |= figure > most
        verdict = "met" if figure <= most else "MISSED"
        print(f"| {what} | {ours} | {other} | {figure:.2f} | {most:g} | {verdict} |")

    def beside_polars(self, what: str, logs: Path) -> None:
        script = Path(__file__).with_name("polars_peer.py")
        peer: list[str | Path] = [sys.executable, script, logs]
        expected = json.loads(run(peer)[1])["hours"]
        rows = json.loads(run(self.report(logs))[1])["rows"]
        hours = {row["user"]: row["gpu_hours"] for row in rows}
        if hours.keys() != expected.keys() or not all(
            math.isclose(hours[user], expected[user]) for user in hours
        ):
            sys.exit(f"the totals differ: {hours} and {expected}")
        ours, theirs = in_turns(
            self.rounds,
            lambda: run(self.report(logs))[0],
            lambda: float(json.loads(run(peer)[1])["seconds"]),
        )
        other = f"polars: {theirs:.2f} s, {peak_mib(peer):.0f} MiB"
        self.row(what, f"{ours:.2f} s", other, ours / theirs, 1)

    def memory(self, what: str, command: list[str | Path]) -> None:
        mib = peak_mib(command)
        self.row(what, f"{mib:.1f} MiB", "", mib, 32)

    def last_day(self, year: Path) -> None:
        since = f"--since={FIRST_DAY + timedelta(YEAR - 1)}T00:00:00Z"
        alone = self.report(days_of(year, range(YEAR - 1, YEAR)))
        among = self.report(year, since)
        if run(alone)[1] != run(among)[1]:
            sys.exit("the last day's totals differ from its own files'")
        ours, base = in_turns(self.rounds * 5, lambda: run(among)[0], lambda: run(alone)[0])
        other = f"its files alone: {base * 1e3:.0f} ms"
        self.row("Last day of a year", f"{ours * 1e3:.0f} ms", other, ours / base, 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ["--gpulogd", "--history", "--scratch"]:
        parser.add_argument(name, type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    benchmark = Benchmark(args.gpulogd, args.rounds)
    with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
        year, gzipped = Path(scratch, "year"), Path(scratch, "gzipped")
        run([args.history, year, f"--start={FIRST_DAY}", f"--days={YEAR}"])
        run([args.history, gzipped, f"--start={FIRST_DAY}", "--days=30", "--gzip"])
        os.sync()
        month, ten_months = days_of(year, range(30)), days_of(year, range(300))
        files = list(month.iterdir())
        rows = sum(file.read_bytes().count(b"\n") - 1 for file in files)
        mib = sum(file.stat().st_size for file in files) / 2**20
        cores = len(os.sched_getaffinity(0))
        print(f"A month: {rows:,} rows, {mib:.0f} MiB. {cores} cores, warm cache.\n")
        print("| Measure | gpulogd | Beside | Figure | At most | |")
        print("|---|---|---|---|---|---|")
        benchmark.beside_polars("A month, plain", month)
        benchmark.beside_polars("A month, gzipped", gzipped)
        benchmark.memory("Memory, a month", benchmark.report(month))
        benchmark.memory("Memory, a month, gzipped", benchmark.report(gzipped))
        benchmark.memory("Memory, ten months", benchmark.report(ten_months))
        overview = [args.gpulogd, "report", ten_months]
        benchmark.memory("Memory, ten months, the overview", overview)
        benchmark.last_day(year)
    sys.exit(benchmark.missed)


if __name__ == "__main__":
    main()
