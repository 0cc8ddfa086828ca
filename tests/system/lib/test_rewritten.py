"""An archive that another program wrote anew, with its default settings, against the CSV."""

import os
import subprocess
from itertools import groupby

import pytest

TABLES = ["gpus", "processes", "activity", "reservations", "runs", "hosts", "events"]
QUESTIONS = [
    "report --by=user --format=json",
    "report --by=gpu,day --format=json",
    "report --by=account --figures=all --format=json",
    "report --by=job --host=demo-02 --since=2026-03-02 --until=2026-03-03 --format=json",
    "report --by=user --since=2026-04 --format=json",
    "explain --format=json",
    "events --format=csv",
    "export -o - --table=gpus",
    "export -o - --table=processes",
]


def gpulogd(*arguments):
    command = [os.environ["GPULOGD"], *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | {"TZ": "UTC"})


def lines(output):
    """Rows of one instant keep the order of their file, which a program may change."""
    found = output.splitlines()
    if not output.startswith("timestamp,"):
        return found
    return [sorted(rows) for _, rows in groupby(found, key=lambda row: row[:24])]


def answers(*paths):
    done = [gpulogd(*question.split(), *paths) for question in QUESTIONS]
    return [(it.returncode, it.stderr, lines(it.stdout)) for it in done]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    shape = ["--hosts=2", "--gpus=2", "--days=3", "--interval=1800"]
    subprocess.run([os.environ["HISTORY"], site / "logs", *shape], check=True)
    gpulogd("export", site / "logs", "--partitioned", "-o", site / "tree").check_returncode()
    return site


@pytest.fixture(scope="module")
def expected(site):
    expected = answers(site / "logs")
    assert all(status == 0 and len(lines) > 1 for status, _, lines in expected)
    return expected


def pandas_file(source, out):
    import pandas as pd

    pd.read_parquet(source).to_parquet(f"{out}.parquet")


def pandas_partitions(source, out):
    import pandas as pd

    rows = pd.read_parquet(source)
    rows.to_parquet(out, partition_cols=[key for key in ["host", "gpu_index"] if key in rows])


def pandas_shuffled_in_nanoseconds(source, out):
    import pandas as pd

    frame = pd.read_parquet(source).sample(frac=1, random_state=1)
    frame["timestamp"] = frame["timestamp"].dt.as_unit("ns").dt.tz_convert("Asia/Tokyo")
    frame.to_parquet(f"{out}.parquet", row_group_size=100)


def pandas_in_place(source, out):
    import pandas as pd

    for file in source.rglob("*.parquet"):
        copy = out / file.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        pd.read_parquet(file).drop(columns="date", errors="ignore").to_parquet(copy)


def pandas_from_csv(source, out):
    import pandas as pd

    files = sorted((source.parents[1] / "logs").glob(f"{source.name}-*"))
    pd.concat(map(pd.read_csv, files)).to_parquet(f"{out}.parquet")


def pyarrow_other_types(source, out):
    import pyarrow as pa
    import pyarrow.parquet as pq

    def retyped(column):
        if column.null_count == len(column):
            return pa.nulls(len(column), pa.bool_())
        if pa.types.is_timestamp(column.type):
            return column.cast(pa.timestamp("us")).cast(pa.string())
        return column.cast(pa.decimal128(18, 4)) if pa.types.is_floating(column.type) else column

    table = pq.read_table(source).drop_columns("date")
    columns = [retyped(column) for column in table.columns]
    pq.write_table(pa.table(columns, table.column_names), f"{out}.parquet")


def pandas_backup_without_statistics(source, out):
    import pandas as pd

    frame = pd.read_parquet(source).drop(columns="date")
    file = out.parent / f"backup/date=2027-01-15/{out.name}.parquet"
    file.parent.mkdir(parents=True, exist_ok=True)
    frame.to_parquet(file, use_deprecated_int96_timestamps=True)


def duckdb_file(source, out):
    import duckdb

    duckdb.sql(f"COPY (FROM '{source}/*/*.parquet') TO '{out}.parquet'")


def duckdb_days(source, out):
    import duckdb

    duckdb.sql(f"COPY (FROM '{source}/*/*.parquet') TO '{out}' (FORMAT parquet, PARTITION_BY date)")


def duckdb_hosts(source, out):
    import duckdb

    options = "FORMAT parquet, PARTITION_BY (host, date)"
    duckdb.sql(f"COPY (FROM '{source}/*/*.parquet') TO '{out}' ({options})")


def polars_file(source, out):
    import polars as pl

    pl.read_parquet(f"{source}/*/*.parquet").write_parquet(f"{out}.parquet")


def spark_session():
    from pyspark.sql import SparkSession

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    return SparkSession.builder.master("local[2]").config("spark.ui.enabled", False).getOrCreate()


def spark_parts(source, out):
    spark_session().read.parquet(str(source)).repartition(3).write.parquet(str(out))


def spark_days(source, out):
    spark_session().read.parquet(str(source)).write.partitionBy("date").parquet(str(out))


@pytest.mark.parametrize(
    "rewrite",
    [
        pandas_file,
        pandas_partitions,
        pandas_shuffled_in_nanoseconds,
        pandas_in_place,
        pandas_from_csv,
        pandas_backup_without_statistics,
        pyarrow_other_types,
        duckdb_file,
        duckdb_days,
        duckdb_hosts,
        polars_file,
        spark_parts,
        spark_days,
    ],
)
def test_the_answers_stay(site, expected, tmp_path, rewrite):
    for table in TABLES:
        rewrite(site / "tree" / table, tmp_path / table)
    for paths in [[tmp_path], [tmp_path, site / "logs"]]:
        for question, found, wanted in zip(QUESTIONS, answers(*paths), expected):
            assert found == wanted, (question, paths)


def test_what_is_not_a_log_or_lacks_columns_or_has_impossible_values(site, tmp_path):
    import pandas as pd

    pd.DataFrame({"loss": [0.5]}).to_parquet(tmp_path / "losses.parquet")
    named = gpulogd("report", tmp_path / "losses.parquet")
    assert named.returncode == 1 and "not those of a table" in named.stderr

    frame = pd.read_parquet(site / "tree/gpus").drop(columns="power_w")
    frame.loc[:2, "energy_j"] = -1
    frame.to_parquet(tmp_path / "gpus.parquet")
    found = gpulogd("report", tmp_path, "--by=gpu")
    assert found.returncode == 0
    for words in ["losses.parquet: skipped", "missing columns: power_w", "3 damaged rows"]:
        assert words in found.stderr

    frame.to_parquet(tmp_path / "gpus.parquet", compression="brotli")
    assert "its compression is brotli" in gpulogd("report", tmp_path, "--by=gpu").stderr


def test_a_dropped_column_or_nan_for_unknown_costs_no_rows(site, tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    question = ["report", "--by=user", "--format=csv", "--since=2026-03-02T06:00:00Z"]
    question.append("--figures=gpu_hours,peak_process_memory_mib")
    table = pq.read_table(site / "tree/processes").drop_columns(["command", "gpu_memory_max_mib"])
    pq.write_table(table, tmp_path / "fine.parquet")
    expected = gpulogd(*question, tmp_path).stdout
    assert "demo-" in expected

    nans = pa.array([float("nan")] * len(table))
    pq.write_table(table.append_column("gpu_memory_max_mib", nans), tmp_path / "fine.parquet")
    daily = ["--table=processes", "--resample=1d", "-o", tmp_path / "daily.parquet"]
    gpulogd("export", site / "logs", *daily).check_returncode()
    assert gpulogd(*question, tmp_path).stdout == expected
