"""Polls each millisecond while processes come and go, and watches the recorder's footprint."""

import argparse
import os
import subprocess
import tempfile
import time
from collections import deque
from pathlib import Path
from statistics import median

from nvml_sim import Simulator, busy_machine, family, memory_mib, wait_until

FLAGS = [
    *("--interval", "200ms", "--max-file-size", "256KiB"),
    *("--compress-after", "0s", "--max-total-size", "1MiB"),
]
# The most that each may grow from the run's second quarter to its last.
ALLOWED = {"heap MiB": 0.5, "threads": 0, "descriptors": 4, "processes": 0}


def footprint(pid: int) -> list[float]:
    members = family(pid)
    threads, descriptors = (
        sum(len(os.listdir(f"/proc/{member}/{entries}")) for member in members)
        for entries in ["task", "fd"]
    )
    return [memory_mib(pid, "Anonymous"), threads, descriptors, len(members)]


def soak(simulator: Simulator, gpus: int, polls: int) -> tuple[list[list[float]], int]:
    """Gives the footprint after each hundredth of the polls, and how many processes ran."""
    reader, writer = os.pipe()
    workers = deque(subprocess.Popen(["cat"], stdin=reader) for _ in range(4 * gpus))
    started = len(workers)
    samples: list[list[float]] = []
    done = deque([0], maxlen=1)
    with simulator.run(simulator.recorder(*FLAGS)) as recorder:
        while len(samples) < 100:
            time.sleep(0.05)
            workers.append(subprocess.Popen(["cat"], stdin=reader))
            started += 1
            ended = workers.popleft()
            ended.kill()
            ended.wait()
            # Each worker stays on one GPU, whose memory changes as others come and go.
            scenario = busy_machine(gpus, [])
            for worker in workers:
                process = {
                    "pid": worker.pid,
                    "memory_mib": worker.pid % 997,
                    "sm_util_pct": 10,
                }
                scenario["gpus"][worker.pid % gpus]["processes"].append(process)
            simulator.write(scenario)
            wait_until("a poll", lambda: simulator.usage("GetMemoryInfo")[0] > done[-1])
            done.append(simulator.usage("GetMemoryInfo")[0])
            if done[-1] / gpus >= polls * (len(samples) + 1) / 100:
                samples.append(footprint(recorder.pid))
        recorder.terminate()
        assert recorder.wait(60) == 0
    os.close(writer)
    assert simulator.usage("nvmlInit")[0] == 1, "the probe was restarted, which would hide a leak"
    return samples, started


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/system/soak", description=__doc__)
    parser.add_argument(
        "--polls", type=int, default=30_000, help="sweeps over all GPUs, 1,000 a second"
    )
    parser.add_argument("--gpus", type=int, default=8)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        simulator = Simulator(Path(scratch), busy_machine(args.gpus, []))
        samples, started = soak(simulator, args.gpus, args.polls)
    print(f"{args.polls} sweeps of {args.gpus} GPUs, {started} processes. Medians by quarter:")
    grew = []
    for (name, allowed), series in zip(ALLOWED.items(), zip(*samples, strict=True), strict=True):
        quarters = [median(series[start : start + 25]) for start in range(0, 100, 25)]
        print(f"{name:12}", *(f"{value:8.2f}" for value in quarters))
        if quarters[3] > quarters[1] + allowed:
            grew.append(name)
    if grew:
        raise SystemExit(f"not flat: {', '.join(grew)}")


if __name__ == "__main__":
    main()
