"""The logs and archives that the benchmark reads. Each is made when it is first asked for."""

import os
import shutil
import subprocess
from collections.abc import Callable, Iterable
from datetime import date, timedelta
from pathlib import Path

FIRST_DAY = date(2025, 1, 1)
MONTH, YEAR = 30, 365
# With 8 GPUs each.
HOSTS = 13
TABLES = ["gpus", "processes"]


def link(files: Iterable[Path], source: Path, copy: Path) -> None:
    for file in files:
        target = copy / file.relative_to(source)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)
        os.link(file, target)


class Histories:
    def __init__(self, gpulogd: Path, history: Path, root: Path) -> None:
        self.gpulogd, self.history, self.root = gpulogd, history, root

    def made(self, name: str, make: Callable[[Path], None]) -> Path:
        done, partial = self.root / name, self.root / f"{name}.partial"
        if not done.exists():
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            make(partial)
            partial.rename(done)
            os.sync()
        return done

    def generate(self, logs: Path, *flags: str) -> None:
        subprocess.run([self.history, logs, f"--start={FIRST_DAY}", *flags], check=True)

    def archive(self, logs: Path, tree: Path, *flags: str) -> None:
        export = ["export", "--format=parquet", "--partitioned", f"--output={tree}", *flags]
        subprocess.run([self.gpulogd, *export, logs], check=True)

    def generate_archive(self, tree: Path, *flags: str) -> None:
        logs = tree / ".logs"
        self.generate(logs, f"--hosts={HOSTS}", *flags)
        self.archive(logs, tree)
        shutil.rmtree(logs)

    def node_year(self) -> Path:
        return self.made("node-year", lambda logs: self.generate(logs, f"--days={YEAR}"))

    def node_month_gzipped(self) -> Path:
        return self.made("gzipped", lambda logs: self.generate(logs, f"--days={MONTH}", "--gzip"))

    def node_days(self, days: range) -> Path:
        def make(logs: Path) -> None:
            year = self.node_year()
            for day in days:
                link(year.glob(f"*-{FIRST_DAY + timedelta(day):%Y%m%d}T*"), year, logs)

        return self.made(f"node-days-{days.start}-{days.stop}", make)

    def node_month_joined(self) -> Path:
        """One file, as `cat` makes it, with the tables that the report reads."""

        def make(logs: Path) -> None:
            month = self.node_days(range(MONTH))
            with (logs / "month.csv").open("wb") as joined:
                for table in TABLES:
                    for file in sorted(month.glob(f"{table}-*")):
                        joined.write(file.read_bytes())

        return self.made("joined", make)

    def fleet_month(self) -> Path:
        return self.made("fleet-month", lambda tree: self.generate_archive(tree, f"--days={MONTH}"))

    def fleet_month_hourly(self) -> Path:
        return self.made(
            "fleet-hourly", lambda tree: self.archive(self.fleet_month(), tree, "--resample=1h")
        )

    def node_year_archive(self) -> Path:
        return self.made("node-archive", lambda tree: self.archive(self.node_year(), tree))

    def fleet_year(self) -> Path:
        """The first month and the first host have a row a minute, and the rest one an hour."""

        def make(tree: Path) -> None:
            self.generate_archive(tree, f"--days={YEAR}", "--interval=3600")
            for dense in [self.fleet_month(), self.node_year_archive()]:
                link(dense.glob("*/*/*.parquet"), dense, tree)

        return self.made("fleet-year", make)

    def fleet_day(self, day: date) -> Path:
        def make(tree: Path) -> None:
            year = self.fleet_year()
            link(year.glob(f"*/date={day}/*.parquet"), year, tree)

        return self.made(f"fleet-{day}", make)
