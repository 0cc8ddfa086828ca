"""One round: one recorder, on one core, on a fresh simulated machine."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from nvml_sim import Scenario, Simulator, family, memory_mib, wait_until

WARM_UP_S = 2.0


@dataclass
class Round:
    """What all of a recorder's processes and threads used after the warm-up."""

    seconds: float
    samples: float
    cpu_s: float
    driver_s: float
    list_calls: float
    first_row_s: float
    first_pss_mib: float
    pss_mib: float
    rss_mib: float


def cpu_seconds(pid: int) -> float:
    """By each process's CPU clock, which is exact and includes threads that have ended."""
    return sum(time.clock_gettime(~member << 3 | 2) for member in family(pid))


def rows(simulator: Simulator) -> int:
    return sum(path.read_bytes().count(b"\n") for path in simulator.logs.glob("gpus*.csv"))


def command(simulator: Simulator, recorder: str, period_s: float | None) -> list[str]:
    if recorder == "gpulogd":
        return simulator.recorder(*(["--interval", str(period_s)] if period_s else []))
    script = Path(__file__).with_name(f"{recorder}.py")
    return [sys.executable, str(script), str(simulator.logs), str(period_s)]


def measure(
    recorder: str,
    scenario: Scenario,
    period_s: float | None,
    seconds: float,
    restless: bool = False,
) -> Round:
    """With `restless`, every GPU's memory changes twice a second."""
    cores = sorted(os.sched_getaffinity(0))
    rows_per_sample = 1 if recorder == "nvitop_loop" else len(scenario["gpus"])
    with tempfile.TemporaryDirectory() as scratch:
        simulator = Simulator(Path(scratch), scenario)
        simulator.logs.mkdir()
        pinned = [
            "taskset",
            "--cpu-list",
            str(cores[-1]),
            *command(simulator, recorder, period_s),
        ]
        started = time.monotonic()
        with simulator.run(pinned) as process:
            wait_until("the first row", lambda: rows(simulator) or process.poll() is not None)
            first_row_s = time.monotonic() - started
            time.sleep(WARM_UP_S)

            def totals() -> list[float]:
                if process.poll() is not None:
                    raise SystemExit(f"{recorder} ended with status {process.returncode}")
                return [
                    time.monotonic(),
                    rows(simulator) / rows_per_sample,
                    cpu_seconds(process.pid),
                    simulator.usage()[1],
                    simulator.usage("RunningProcess")[0],
                ]

            first_pss_mib, before = memory_mib(process.pid, "Pss"), totals()
            for step in range(round(2 * seconds)):
                time.sleep(0.5)
                if restless:
                    gpus = [gpu | {"memory_other_mib": step} for gpu in scenario["gpus"]]
                    simulator.write(scenario | {"gpus": gpus})
            used = [end - start for start, end in zip(before, totals(), strict=True)]
            elapsed_s, samples, cpu_s, driver_s, list_calls = used
            memory = [memory_mib(process.pid, field) for field in ["Pss", "Rss"]]
    return Round(
        elapsed_s,
        samples,
        cpu_s,
        driver_s,
        list_calls,
        first_row_s,
        first_pss_mib,
        *memory,
    )


def time_overheads_s(scenario: Scenario, runs: int) -> list[float]:
    """How much longer a short sleep takes under `gpulogd time`, in each run."""
    with tempfile.TemporaryDirectory() as scratch:
        simulator = Simulator(Path(scratch), scenario)
        wrapper = [os.environ["GPULOGD"], "time", "--nvml-library", str(simulator.library)]

        def seconds(*prefix: str) -> float:
            started = time.monotonic()
            command = [*prefix, "sleep", "0.05"]
            subprocess.run(command, env=simulator.env, check=True, capture_output=True)
            return time.monotonic() - started

        return [seconds(*wrapper) - seconds() for _ in range(runs)]
