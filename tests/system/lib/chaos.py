"""Kills the recorder at random moments, amid random driver faults, rotation and gzip."""

import argparse
import gzip
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

import pandas as pd
from nvml_sim import (
    Scenario,
    Simulator,
    busy_machine,
    family,
    live_processes,
    wait_until,
)

FLAGS = [
    *("--interval", "50ms", "--poll", "10ms", "--stall-timeout", "150ms"),
    *("--max-file-size", "4KiB", "--compress-after", "0s", "--wait-for-driver"),
]
EFFECTS = [
    {"error": 15},
    {"error": 999},
    {"error": 27},
    {"delay_ms": 20},
    "hang",
    "crash",
]
FUNCTIONS = [
    "",
    "",
    "Memory",
    "Power",
    "RunningProcesses",
    "Utilization",
    "FieldValues",
]


def random_machine(dice: random.Random, pids: list[int]) -> Scenario:
    scenario = busy_machine(3, dice.sample(pids, dice.randrange(len(pids))))
    for gpu in scenario["gpus"]:
        gpu["memory_other_mib"] = dice.randrange(1000)
        gpu["throttle_reasons"] = dice.getrandbits(12)
        gpu["xids"] = [31] * dice.choice([0, 0, 0, 1, 3])
        if dice.random() < 0.15:
            gpu["faults"] = [{"function": dice.choice(FUNCTIONS), "effect": dice.choice(EFFECTS)}]
        if dice.random() < 0.1:
            gpu["util_pct"], gpu["energy_j"] = 808334905, None
    scenario["driver"] = dice.choices(["loaded", "unloaded", "mismatch"], [30, 1, 1])[0]
    return scenario


def whole_rows(path: Path) -> list[bytes]:
    content = path.read_bytes()
    return (gzip.decompress(content) if path.suffix == ".gz" else content).split(b"\n")[1:-1]


def is_running(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2][:1] != b"Z"
    except OSError:
        return False


def live_and_die(simulator: Simulator, dice: random.Random, pids: list[int]) -> None:
    # Drawn beforehand, so that a seed gives the same faults however fast the machine is.
    steps = [(dice.uniform(0, 0.25), random_machine(dice, pids)) for _ in range(dice.randrange(5))]
    polls = simulator.usage("GetMemoryInfo")[0]
    simulator.write(busy_machine(3, pids))
    with simulator.run(simulator.recorder(*FLAGS)) as recorder:
        if steps:
            wait_until("a poll", lambda: simulator.usage("GetMemoryInfo")[0] > polls)
        for pause, scenario in steps:
            time.sleep(pause)
            simulator.write(scenario)
        time.sleep(dice.uniform(0, 0.06))
        processes = family(recorder.pid)
        assert recorder.poll() is None, f"the recorder ended by itself: {recorder.returncode}"
    wait_until("the probe to end", lambda: not any(map(is_running, processes)))


def check(logs: Path, witnessed: set[bytes]) -> str:
    rows = Counter(row for path in logs.glob("[!.]*") for row in whole_rows(path))
    lost = witnessed - rows.keys()
    assert not lost, f"{len(lost)} rows were lost, such as {min(lost)!r}"
    assert not list(logs.glob(".*.csv*")), "a temporary file was left behind"

    tables = {}
    for table, key in [
        ("gpus", ["gpu_index"]),
        ("processes", ["gpu_uuid", "process_id"]),
        ("events", None),
    ]:
        parts = [pd.read_csv(path, dtype=str) for path in logs.glob(f"{table}-*")]
        assert all(len(part) for part in parts), f"a {table} file has no rows"
        frame = tables[table] = pd.concat(parts, ignore_index=True)
        assert pd.to_datetime(frame.timestamp, format="%Y-%m-%dT%H:%M:%S.%fZ").notna().all()
        doubled = frame[frame.duplicated(key and ["timestamp", *key])]
        assert doubled.empty, f"doubled rows:\n{doubled}"

    gpus, events = tables["gpus"], tables["events"].event.value_counts()
    for _, own in gpus.groupby("gpu_index"):
        after_a_hole = own[~own.interval_start.isin(gpus.timestamp)]
        assert after_a_hole.empty, f"the rows before these are missing:\n{after_a_hole}"
    assert gpus.driver_version.dropna().eq("v580.95.05").all(), "a row is torn"
    assert gpus.gpu_util_max_pct.astype(float).max() == 87
    assert gpus.energy_j.astype(float).min() >= 0
    # A kill may take a run's first events with it, but most must be there.
    assert events["unclean_shutdown"] > events["started"] / 2
    return (
        f"{rows.total()} rows in {len(list(logs.glob('[!.]*')))} files; events: {events.to_dict()}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/system/chaos", description=__doc__)
    parser.add_argument("--kills", type=int, default=40, help="200 for the full run")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    dice = random.Random(args.seed)
    with tempfile.TemporaryDirectory() as scratch, live_processes(8) as pids:
        simulator = Simulator(Path(scratch), {})
        witnessed: set[bytes] = set()
        read: set[Path] = set()
        for _ in range(args.kills):
            live_and_die(simulator, dice, pids)
            for path in set(simulator.logs.glob("[!.]*")) - read:
                witnessed.update(whole_rows(path))
                if path.suffix == ".gz":
                    read.add(path)
        simulator.write(busy_machine(3, pids))
        with simulator.run(simulator.recorder(*FLAGS, "--count", "10")) as recorder:
            assert recorder.wait(60) == 0
        summary = check(simulator.logs, witnessed)
    print(f"seed {args.seed}, {args.kills} kills: none lost or doubled of {summary}")


if __name__ == "__main__":
    main()
