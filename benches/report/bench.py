"""Times every command that reads logs, on generated history, and prints Markdown.

  targets    the speed targets, beside polars, DuckDB or another command of ours
  commands   each command and format: small and large, CSV, gzip and Parquet, and short jobs
  growth     time and memory at ten times the input
  findings   whether `explain` finds planted problems, and nothing else

It makes a release build, unless $GPULOGD names the binary and $EXAMPLES the directory of the two
generators. The history takes about 14 GiB of disk. The exit status is 1 if some answers disagree.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from datetime import date, timedelta
from functools import cache
from pathlib import Path
from statistics import median
from typing import NamedTuple

import polars as pl
from polars.testing import assert_frame_equal

FIRST_DAY = date(2025, 1, 1)
BY_USER, TREE = "report {logs} --by user", "export {logs} --format parquet --partitioned"
AS_CSV = " --format csv -o {out}.csv"
# The work, the logs' form, what it is timed beside, and the highest ratio that is good enough.
TARGETS = [
    (BY_USER + AS_CSV, "csv", ["polars_users"], 0.6),
    (BY_USER + AS_CSV, "parquet", ["polars_users", "duckdb_users"], 1.2),
    ("report {logs} --by account --bill reserved" + AS_CSV, "csv", ["polars_accounts"], 0.6),
    ("export {logs} --table gpus -o {out}.csv", "csv", ["polars_csv"], 0.8),
    ("export {logs} --table gpus -o {out}.parquet", "csv", ["polars_parquet"], 0.8),
    ("export {logs} --resample 1h -o {out}.csv", "csv", ["polars_hourly"], 1.0),
    (TREE + " -o {out}", "csv", ["duckdb_tree"], 0.6),
    ("report {logs} -o {out}.html", "csv", [BY_USER], 4.0),
    ("explain {logs}", "csv", [BY_USER], 2.5),
    ("report {logs} -o {out}.xlsx", "csv", [BY_USER], 2.5),
]
# Each command with its formats. `growth` takes the first.
COMMANDS = {
    "report {logs}": ["", "-o {out}.html", "-o {out}.xlsx"],
    BY_USER: ["", "--format csv", "--format json"],
    "report {logs} --by job --bill reserved": [""],
    "explain {logs}": ["", "--format json", "-o {out}.html"],
    "explain {logs} --job {job}": ["", "--format json", "-o {out}.html"],
    "runs {logs}": ["", "--format csv", "--format json"],
    "plot {logs}": ["", "-o {out}.svg"],
    "plot {logs} --last --user {user}": ["", "-o {out}.svg"],
    "events {logs}": ["", "--format csv", "--format json"],
    "status {logs} --all": ["", "--json"],
    "top {logs} --at {noon}": ["--once", "--json"],
    "export {logs}": ["-o {out}.csv", "-o {out}.csv.gz", "-o {out}.parquet", "-o {out}.npy"],
    "export {logs} --table processes": ["-o {out}.parquet", "--layout nvml-py -o {out}.csv"],
    "export {logs} --resample 1h": ["-o {out}.csv", "-o {out}.xlsx"],
    TREE: ["-o {out}"],
    "gpulogd.load {logs}": ["gpus", "events"],
}
LOAD = """import sys, time, gpulogd, pandas
started = time.perf_counter()
gpulogd.load(sys.argv[2], sys.argv[1])
print(time.perf_counter() - started)"""


class Run(NamedTuple):
    seconds: float
    mib: float
    # The file or tree that it wrote, or else its standard output.
    output: Path

    def __str__(self) -> str:
        return f"{self.seconds:.3f} s, {self.mib:.0f} MiB"


def show(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def start_table(title: str, *columns: str) -> None:
    print(f"\n## {title}\n")
    show(*columns)
    show(*["---"] * len(columns))


def label(work: str) -> str:
    return "`" + re.sub(r" {logs}|[{}]", "", work).strip() + "`"


def answer(path: Path) -> pl.DataFrame:
    """An output's rows, in one order. For a tree, it is the rows and seconds of each file."""
    if path.is_dir():
        sums = pl.len(), pl.col("^duration_s$").sum()
        tables = (pl.scan_parquet(it).with_columns(table=pl.lit(it.name)) for it in path.iterdir())
        files = (table.group_by("table", "date", "host").agg(sums) for table in tables)
        rows = pl.concat(files, how="diagonal").collect()
    else:
        rows = pl.read_parquet(path) if path.suffix == ".parquet" else pl.read_csv(path)
    if "timestamp" in rows.columns and not rows["timestamp"].is_sorted():
        sys.exit(f"{path} is not in order of time")
    keys = ["table", "date", "timestamp", "host", "gpu_index", "user", "account"]
    return rows.sort([key for key in keys if key in rows.columns])


def have_same_rows(ours: Run, theirs: Run) -> bool:
    """In every column of theirs."""
    one, other = answer(ours.output), answer(theirs.output)
    try:
        assert_frame_equal(
            one[other.columns], other, check_dtypes=False, rel_tol=1e-7, abs_tol=1e-4
        )
    except AssertionError as difference:
        print(difference, file=sys.stderr)
        return False
    return not other.is_empty()


def have_same_text(ours: Run, theirs: Run) -> bool:
    return "" != ours.output.read_text() == theirs.output.read_text()


def have_same_runs(ours: Run, theirs: Run) -> bool:
    one, other = (set(pl.read_csv(it.output)["run_id"]) for it in (ours, theirs))
    return bool(one) and one == other


@cache
def examples(logs: Path, day: date) -> dict[str, object]:
    """A job that used a GPU within that day, the user of its last run, and its noon."""
    text = subprocess.check_output(["gpulogd", "runs", logs, "--format=csv", f"--since={day}"])
    runs = pl.read_csv(text, infer_schema=False).sort("start")
    is_within = (pl.col("start") > f"{day}T00:10") & (pl.col("end") < f"{day}T23:50")
    is_job = (
        pl.col("run_id").str.starts_with("slurm:") & pl.col("peak_gpu_memory_mib").is_not_null()
    )
    job = runs.filter(is_within, is_job)["run_id"][0]
    return {"job": job, "user": runs["user"][-1], "noon": f"{day}T12:00:00Z", "day": day}


class Benchmark:
    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        self.args, self.scratch, self.all_agree = args, scratch, True

    def made(self, name: str, make: Callable[[Path], None]) -> Path:
        done = Path(self.args.keep or self.scratch) / name
        if not done.exists():
            partial = done.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            make(partial)
            partial.rename(done)
            os.sync()
        return done

    def history(self, hosts: int, days: int, form: str = "csv") -> Path:
        """Of hosts with 8 GPUs. The form is csv, gzip, parquet or short-jobs."""
        interval = 1200 if self.args.tiny else 60

        def make(logs: Path) -> None:
            command = f"history {{logs}} --hosts={hosts} --days={days} --interval={interval}"
            command += f" --start={FIRST_DAY}" + ("" if form == "csv" else f" --{form}")
            if form == "parquet":
                command = f"gpulogd {TREE} -o {{out}}"
            source = self.history(hosts, days) if form == "parquet" else logs
            subprocess.run([it.format(logs=source, out=logs) for it in command.split()], check=True)

        return self.made(f"{hosts}-hosts-{days}-days-{interval}s-{form}", make)

    def days_of(self, logs: Path, first: int, count: int) -> Path:
        def link(to: Path) -> None:
            for day in range(first, first + count):
                for file in logs.glob(f"*-{FIRST_DAY + timedelta(day):%Y%m%d}T*"):
                    os.link(file, to / file.name)

        return self.made(f"{logs.name}-{first}+{count}", link)

    def run(self, work: str, logs: Path, place: Path, values: dict[str, object]) -> Run:
        """Memory is by GNU time, since a child of Python starts out as large as Python."""
        shutil.rmtree(place, ignore_errors=True)
        place.mkdir()
        words = [word.format(logs=logs, out=place / "out", **values) for word in work.split()]
        command = ["gpulogd", *words]
        if words[0] == "gpulogd.load":
            command = [sys.executable, "-B", "-c", LOAD, *words[1:]]
        elif words[0].startswith(("polars", "duckdb")):
            command = [sys.executable, str(Path(__file__).with_name("peers.py")), *words]
        with (place / "stdout").open("w") as stdout:
            started = time.perf_counter()
            timed = ["/usr/bin/time", "--quiet", "--format=%M", *command]
            done = subprocess.run(timed, stdout=stdout, stderr=subprocess.PIPE, text=True)
            seconds = time.perf_counter() - started
        # `status` exits 1 because these hosts have long been silent.
        if done.returncode != (words[0] == "status"):
            sys.exit(f"{' '.join(command)} failed: {done.stderr}")
        if command[0] == sys.executable:
            seconds = float((place / "stdout").read_text().split()[-1])
        output = next(place.glob("out*"), place / "stdout")
        return Run(seconds, int(done.stderr.split()[-1]) / 1024, output)

    def in_turns(self, *entries: tuple[str, Path, dict[str, object]]) -> list[Run]:
        """Each one's median time and highest peak of memory. Its last output stays."""
        runs: list[list[Run]] = [[] for _ in entries]
        for _ in range(self.args.rounds):
            for number, (work, logs, values) in enumerate(entries):
                runs[number].append(self.run(work, logs, self.scratch / str(number), values))
        times = [median(run.seconds for run in own) for own in runs]
        return [
            Run(times[n], max(it.mib for it in own), own[0].output) for n, own in enumerate(runs)
        ]

    def is_asked(self, work: str) -> bool:
        return re.search(self.args.match, label(work)) is not None

    def judge(
        self, what: str, ours: Run, other: str, theirs: Run, most: float, *same: bool
    ) -> None:
        ratio = ours.seconds / theirs.seconds
        target = f"{most} ×" + ("" if ratio <= most else ", **missed**")
        answers = ", ".join("agree" if it else "**differ**" for it in same)
        show(what, ours, f"{other}: {theirs}", f"{ratio:.2f} ×", target, answers)
        self.all_agree &= all(same)

    def targets(self) -> None:
        title = "Targets: a week of 104 GPUs, and a year of one node"
        start_table(title, "Work", "gpulogd", "Beside", "Ratio", "Target", "Answers")
        for work, form, others, most in (it for it in TARGETS if self.is_asked(it[0])):
            logs, is_peer = self.history(13, 7, form), others != [BY_USER]
            works = [f"{it} {{logs}} {work.split()[-1]}" if is_peer else it for it in others]
            ours, *theirs = self.in_turns(*((it, logs, {}) for it in [work, *works]))
            same = [have_same_rows(ours, it) for it in theirs if is_peer]
            fastest, name = min(zip(theirs, others))
            name = name.split("_")[0] if is_peer else label(name)
            what = label(work) + (" from Parquet" if form == "parquet" else "")
            self.judge(what, ours, name, fastest, most, *same)
        for work, day, agree in [
            ("explain {logs} --job {job}", 180, have_same_text),
            ("plot {logs} --last --user {user}", 364, have_same_text),
            ("runs {logs} --since {day} --format csv", 364, have_same_runs),
        ]:
            if self.is_asked(work):
                year = self.history(1, 365)
                alone = self.days_of(year, day, 1)
                values = examples(alone, FIRST_DAY + timedelta(day))
                ours, base = self.in_turns((work, year, values), (work, alone, values))
                what = label(work) + " in a year"
                self.judge(what, ours, "that day's files", base, 3.0, agree(ours, base))

    def on_each(self, work: str, inputs: Iterable[Path]) -> list[Run]:
        return self.in_turns(*((work, logs, examples(logs, FIRST_DAY)) for logs in inputs))

    def commands(self) -> None:
        inputs = {f"1 day, {form}": self.history(1, 1, form) for form in ["csv", "gzip", "parquet"]}
        for form in ["csv", "gzip", "parquet", "short-jobs"]:
            inputs[f"20 days, {form}"] = self.history(2, 10, form)
        start_table("Commands, on so many days of nodes with 8 GPUs", "Work", *inputs)
        works = (f"{work} {end}" for work, ends in COMMANDS.items() for end in ends)
        for work in filter(self.is_asked, works):
            # `status` and `top` read only a recorder's own files.
            names = [it for it in inputs if "parquet" not in it or not re.match("status|top", work)]
            runs = dict(zip(names, self.on_each(work, (inputs[name] for name in names))))
            show(label(work), *(runs.get(name, "") for name in inputs))

    def growth(self) -> None:
        inputs = [self.days_of(self.history(1, 365), 0, days) for days in (5, 50)]
        start_table("Growth, on one node", "Work", "5 days", "50 days", "Time", "Memory")
        for work in filter(self.is_asked, (f"{it} {ends[0]}" for it, ends in COMMANDS.items())):
            few, many = self.on_each(work, inputs)
            ratios = many.seconds / few.seconds, many.mib / few.mib
            show(label(work), few, many, *(f"{ratio:.1f} ×" for ratio in ratios))

    def findings(self) -> None:
        logs, hosts = self.scratch / "planted", 2 if self.args.tiny else 25
        jobs = json.loads(
            subprocess.check_output(["planted", logs, "--days=4", f"--hosts={hosts}"])
        )
        review = subprocess.check_output(["gpulogd", "explain", logs, "--format=json"])
        findings = json.loads(review)["findings"]
        # Apart from the jobs there are only intruders and hosts, which waste no one's hours.
        missed, false = 0, sum(it["at_stake_gpu_hours"] > 0 for it in findings if not it["job"])
        for job in jobs:
            own = [
                [f["kind"], f["host"], f["gpu_index"]] for f in findings if f["job"] == job["job"]
            ]
            missed += job["planted"] is not None and job["planted"] not in own
            false += sum(it[0] not in job["allowed"] + (job["planted"] or [])[:1] for it in own)
        start_table(
            f"Findings, in four days of {4 * hosts} GPUs", "Jobs", "Planted", "Missed", "False"
        )
        show(len(jobs), sum(job["planted"] is not None for job in jobs), missed, false)
        self.all_agree &= missed + false == 0


def main() -> None:
    parts = ["targets", "commands", "growth", "findings"]
    plain = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser("benches/report/run", None, __doc__, formatter_class=plain)
    for name in ["--gpulogd", "--scratch"]:
        parser.add_argument(name, type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts, metavar="PART")
    parser.add_argument("--match", default="", metavar="REGEX", help="only the work that matches")
    parser.add_argument("--rounds", type=int, default=5, help="how many to take the median of")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the history for later runs")
    parser.add_argument("--tiny", action="store_true", help="few rows, to try the benchmark itself")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
        # The Python module finds it there too.
        Path(scratch, "gpulogd").symlink_to(args.gpulogd)
        os.environ["PATH"] = f"{scratch}:{os.environ['PATH']}"
        print(f"{len(os.sched_getaffinity(0))} cores; the median of {args.rounds} rounds.")
        benchmark = Benchmark(args, Path(scratch))
        for part in args.only:
            getattr(benchmark, part)()
    sys.exit(not benchmark.all_agree)


if __name__ == "__main__":
    main()
