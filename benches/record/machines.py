"""The simulated machines that the recorders are measured on."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nvml_sim import Scenario, Simulator, busy_machine

# Every GPM metric that the `activity` table has, by NVML's number.
ACTIVITY = {metric: 40.0 for metric in [1, 2, 3, 5, 10, 11, 12, 13, 20, 21, 60, 61]}


def active_machine(gpus: int, pids: list[int]) -> Scenario:
    """Working GPUs that measure their activity, with `pids` dealt out among them."""
    with_gpm = {"has_gpm": True, "activity": {"metrics": ACTIVITY}}
    return {"gpus": [gpu | with_gpm for gpu in busy_machine(gpus, pids)["gpus"]]}


def divided_machine(gpus: int, pids: list[int]) -> Scenario:
    """GPUs in MIG mode with seven instances each, and one of `pids` in every instance."""

    def instance(gpu: int, number: int) -> Scenario:
        return {
            "uuid": f"MIG-{gpu}-{number}",
            "gpu_instance": number,
            "slices": 1,
            "memory_total_mib": 9984,
            "activity": {"metrics": ACTIVITY},
            "processes": [{"pid": pids[7 * gpu + number], "memory_mib": 1000}],
        }

    layouts = [[instance(gpu, number) for number in range(7)] for gpu in range(gpus)]
    return {"gpus": [{"has_gpm": True, "mig": layout} for layout in layouts]}


def reserve_every_gpu(directory: Path, gpus: int) -> None:
    """Writes what Slurm's prolog would, for one job on each GPU."""
    directory.mkdir()
    for index in range(gpus):
        path = directory / f"slurm-{index}"
        path.write_text(
            f"job=slurm:{7000 + index}\ngpus={index}\nuid={os.getuid()}\n"
            "account=physics\npartition=batch\n"
        )
        path.chmod(0o644)


class Machine:
    """A machine on which nothing changes."""

    has_every_table = True
    # The peers have nothing like the tables `runs` and `hosts`.
    measures_runs = False

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario

    def change(self, simulator: Simulator) -> None:
        """Called twice a second."""


class PlainMachine(Machine):
    """It has no activity and no reservations, so every release writes the same rows."""

    has_every_table = False

    def __init__(self, gpus: int, pids: list[int]) -> None:
        super().__init__(busy_machine(gpus, pids))


class MachineWithRuns(PlainMachine):
    """Its processes have launchers, which gpulogd follows."""

    measures_runs = True

    def __init__(self, gpus: int, pids: list[int]) -> None:
        self.scenario = active_machine(gpus, pids)


@contextmanager
def launched_ranks(launchers: int) -> Iterator[list[int]]:
    """The PIDs of four ranks for each launcher, all of which a shell has started."""
    launcher = f"{sys.executable} -S {Path(__file__).with_name('launcher.py')} <&3 & "
    script = f"exec 3<&0; {launcher * launchers} wait"
    pipe = subprocess.PIPE
    with subprocess.Popen(["sh", "-c", script], stdin=pipe, stdout=pipe) as shell:
        assert shell.stdout
        yield [int(shell.stdout.readline()) for _ in range(4 * launchers)]


class RestlessMachine(Machine):
    """The memory of every GPU and MIG instance keeps changing."""

    def change(self, simulator: Simulator) -> None:
        for gpu in self.scenario["gpus"]:
            for device in gpu.get("mig", [gpu]):
                device["memory_other_mib"] = device.get("memory_other_mib", 0) + 1
        simulator.write(self.scenario)


class CrowdedMachine(Machine):
    """Each second, the oldest tenth of its processes give way to new ones."""

    def __init__(self, gpus: int, processes: int, stdin: int) -> None:
        self.gpus, self.stdin, self.oldest = gpus, stdin, 0
        self.pids = [self.start_process() for _ in range(processes)]
        super().__init__(active_machine(gpus, self.pids))

    def start_process(self) -> int:
        return os.posix_spawnp(
            "cat", ["cat"], {}, file_actions=[(os.POSIX_SPAWN_DUP2, self.stdin, 0)]
        )

    def change(self, simulator: Simulator) -> None:
        ended = []
        for _ in range(len(self.pids) // 20):
            ended.append(self.pids[self.oldest])
            self.pids[self.oldest] = self.start_process()
            self.oldest = (self.oldest + 1) % len(self.pids)
        self.scenario = active_machine(self.gpus, self.pids)
        simulator.write(self.scenario)
        end_processes(ended)


def end_processes(pids: list[int]) -> None:
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
    for pid in pids:
        os.waitpid(pid, 0)


@contextmanager
def crowded_machine(gpus: int, processes: int) -> Iterator[CrowdedMachine]:
    """Its processes end with the block or with this interpreter."""
    reader, writer = os.pipe()
    machine = CrowdedMachine(gpus, processes, reader)
    try:
        yield machine
    finally:
        end_processes(machine.pids)
        os.close(reader)
        os.close(writer)
