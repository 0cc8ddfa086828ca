"""One round: one recorder, on one core, on a fresh simulated machine."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from machines import Machine, reserve_every_gpu
from nvml_sim import Scenario, Simulator, family, memory_mib, wait_until

# A new process is looked up again after two to three seconds.
WARM_UP_S = 3.5


@dataclass
class Round:
    """What all of a recorder's processes and threads used after the warm-up."""

    seconds: float
    samples: float
    cpu_s: float
    driver_calls: float
    driver_s: float
    first_row_s: float
    first_pss_mib: float
    pss_mib: float
    rss_mib: float


def cpu_seconds(pids: list[int]) -> float:
    """By each process's CPU clock, which is exact and includes threads that have ended."""
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)


def has_rows(simulator: Simulator) -> bool:
    return any(path.stat().st_size for path in simulator.logs.glob("gpus*.csv"))


def command(simulator: Simulator, recorder: str, period_s: float | None, runs: bool) -> list[str]:
    flags = ["--interval", str(period_s)] if period_s else []
    flags += ["--reservations-dir", str(simulator.directory / "jobs")]
    if recorder == "gpulogd":
        return simulator.recorder(*flags, "--host-stats", "on" if runs or not period_s else "off")
    if recorder == "older_gpulogd":
        return [os.environ["OLDER_GPULOGD"], *simulator.recorder(*flags)[1:]]
    if recorder == "c_loop":
        return [os.environ["C_LOOP"], str(simulator.logs), str(period_s)]
    script = Path(__file__).with_name(f"{recorder}.py")
    return [sys.executable, str(script), str(simulator.logs), str(period_s)]


def let_run(machine: Machine, simulator: Simulator, seconds: float) -> None:
    started = time.monotonic()
    for step in range(1, round(2 * seconds) + 1):
        machine.change(simulator)
        time.sleep(max(0, started + step / 2 - time.monotonic()))


def check_tables(simulator: Simulator) -> None:
    """A figure must not be good for want of a table."""
    for table in ["gpus", "processes", "activity", "reservations"]:
        if not any(simulator.logs.glob(f"{table}-*.csv")):
            raise SystemExit(f"gpulogd wrote no {table} table")


def measure(recorder: str, machine: Machine, period_s: float | None, seconds: float) -> Round:
    """Without `period_s`, gpulogd has its default settings."""
    last_core, gpus = max(os.sched_getaffinity(0)), len(machine.scenario["gpus"])
    with tempfile.TemporaryDirectory() as scratch:
        simulator = Simulator(Path(scratch), machine.scenario)
        simulator.logs.mkdir()
        reserve_every_gpu(simulator.directory / "jobs", gpus if machine.has_every_table else 0)
        line = command(simulator, recorder, period_s, machine.measures_runs)
        pinned = ["taskset", "--cpu-list", str(last_core), *line]
        started = time.monotonic()
        with simulator.run(pinned) as process:
            wait_until("the first row", lambda: has_rows(simulator) or process.poll() is not None)
            first_row_s = time.monotonic() - started
            members = family(process.pid)
            let_run(machine, simulator, WARM_UP_S)

            def totals() -> list[float]:
                if process.poll() is not None:
                    raise SystemExit(f"{recorder} ended with status {process.returncode}")
                # Each recorder samples on the clock's multiples, so none is at work now.
                tick_s = min(period_s or 1, 1)
                time.sleep((0.95 * tick_s - time.time()) % tick_s)
                return [
                    time.monotonic(),
                    simulator.usage("UtilizationRates")[0] / gpus,
                    cpu_seconds(members),
                    *simulator.usage(),
                ]

            first_pss_mib, before = memory_mib(process.pid, "Pss"), totals()
            let_run(machine, simulator, seconds)
            used = [end - start for start, end in zip(before, totals(), strict=True)]
            elapsed_s, samples, cpu_s, driver_calls, driver_s = used
            memory = [memory_mib(process.pid, field) for field in ["Pss", "Rss"]]
            if recorder == "gpulogd" and period_s and machine.has_every_table:
                check_tables(simulator)
            if machine.measures_runs and not any(simulator.logs.glob("runs-*.csv")):
                raise SystemExit("gpulogd wrote no runs table")
    return Round(
        elapsed_s,
        samples,
        cpu_s,
        driver_calls,
        driver_s,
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
