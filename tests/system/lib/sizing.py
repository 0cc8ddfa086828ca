"""The sizing tables of docs/cluster.md, from a generated week of four 8-GPU nodes."""

import gzip
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[3]
HOSTS, GPUS, DAYS = 4, 8, 7
TABLES = ["gpus", "processes", "activity", "reservations", "runs", "hosts", "events"]
ROWS_A_DAY = 24 * 60
SHIPPED_LIMIT = 5e9


def measure(directory: Path) -> dict[str, list[int]]:
    """Each table's rows, and its bytes as CSV, gzipped and as Parquet."""
    logs, parquet = directory / "logs", directory / "parquet"
    shape = [f"--hosts={HOSTS}", f"--gpus={GPUS}", f"--days={DAYS}"]
    subprocess.run([os.environ["HISTORY"], logs, *shape], check=True)
    export = ["export", "--format=parquet", "--partitioned", f"--output={parquet}"]
    subprocess.run([os.environ["GPULOGD"], *export, logs], check=True)
    sizes = {}
    for table in TABLES:
        files = [path.read_bytes() for path in logs.rglob(f"{table}-*.csv")]
        sizes[table] = [
            sum(file.count(b"\n") - 1 for file in files),
            sum(map(len, files)),
            sum(len(gzip.compress(file, compresslevel=6)) for file in files),
            sum(path.stat().st_size for path in (parquet / table).rglob("*.parquet")),
        ]
    return sizes


def rounded(value: float, units: list[str]) -> str:
    """To two digits, in the largest of `units`, which are a thousandfold apart."""
    value = float(f"{value:.2g}")
    step = max(step for step in range(len(units)) if value >= 1000**step)
    return f"{value / 1000**step:g} {units[step]}"


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        sizes = measure(Path(directory))
    # The generated recorders have outages, so a day is so many rows rather than so many hours.
    gpu_days = sizes["gpus"][0] / ROWS_A_DAY
    rows, *daily = (sum(column) / gpu_days for column in zip(*sizes.values()))
    lines = [
        [f"`{table}`", f"{count / gpu_days:,.0f}", *(f"{size / count:.0f}" for size in formats)]
        for table, (count, *formats) in sizes.items()
    ]
    for gpus in [1, 8, 100, 1000, 10_000]:
        amounts = [daily[0], *(365 * size for size in daily)]
        lines.append(
            [
                f"{gpus:,}",
                rounded(gpus * rows, ["", "thousand", "million"]),
                *(rounded(gpus * size, ["B", "kB", "MB", "GB", "TB"]) for size in amounts),
            ]
        )
    plain_years, gzipped_years = (SHIPPED_LIMIT / (GPUS * size * 365) for size in daily[:2])
    claims = {f"| {' | '.join(line)} |": "docs/cluster.md" for line in lines}
    claims[f"5GB holds {int(gzipped_years)} years"] = "config/gpulogd.toml"
    claims[f"{int(12 * plain_years)} months if never gzipped"] = "config/gpulogd.toml"
    claims[f"5 GB holds {int(gzipped_years)} years"] = "docs/cluster.md"
    print(*claims, sep="\n")
    stale = {path for claim, path in claims.items() if claim not in (ROOT / path).read_text()}
    sys.exit(f"copy these figures to {' and '.join(sorted(stale))}" if stale else 0)


if __name__ == "__main__":
    main()
