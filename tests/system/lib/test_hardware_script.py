"""Rehearses tests/system/hardware on the simulator. This checks the script, not any hardware."""

import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pynvml
import pytest
from nvml_sim import Simulator

HERE = Path(__file__).parent
TORCH = """
import ctypes, time

driver = ctypes.CDLL("libcuda.so.1")

class Anything:
    def __getattr__(self, name): return self
    def __call__(self, *arguments, **options): return self
    def backward(self): driver.pretend_to_work()
    def item(self): time.sleep(0.005)
    def synchronize(self): driver.cuCtxSynchronize()

def __getattr__(name): return Anything()
"""
NVIDIA_SMI = """ -S
import os, sys, time
import pynvml as nv

nv.nvmlInit()
gpu = nv.nvmlDeviceGetHandleByIndex(0)
if sys.argv[1] == "dmon":
    ids = [int(number) for number in sys.argv[-1].split(",")]
    request = nv.c_nvmlGpmMetricsGet_t(version=1, numMetrics=len(ids))
    for metric, number in zip(request.metrics, ids):
        metric.metricId = number
    request.sample1 = nv.nvmlGpmSampleGet(gpu, nv.nvmlGpmSampleAlloc())
    time.sleep(1)
    request.sample2 = nv.nvmlGpmSampleGet(gpu, nv.nvmlGpmSampleAlloc())
    nv.nvmlGpmMetricsGet(request)
    print("# gpu pwr gract smutil smocc mmaact dram\\n0 70 - - - - -\\n0 700", end=" ")
    print(*(round(it.value) + int(os.environ["SKEW"]) for it in request.metrics[: len(ids)]))
    sys.exit()
query, fields = sys.argv[2].split("=")
memory = nv.nvmlDeviceGetMemoryInfo(gpu, nv.nvmlMemory_v2)
reasons = nv.nvmlDeviceGetCurrentClocksEventReasons(gpu)
skew = int(os.environ["SKEW"])
values = {
    "uuid": nv.nvmlDeviceGetUUID(gpu),
    "name": nv.nvmlDeviceGetName(gpu),
    "driver_version": nv.nvmlSystemGetDriverVersion(),
    "compute_cap": 9.0,
    "memory.used": memory.used >> 20,
    "memory.total": memory.total >> 20,
    "utilization.gpu": nv.nvmlDeviceGetUtilizationRates(gpu).gpu,
    "power.draw": nv.nvmlDeviceGetPowerUsage(gpu) / 1000,
    "enforced.power.limit": nv.nvmlDeviceGetEnforcedPowerLimit(gpu) / 1000,
    "temperature.gpu": nv.nvmlDeviceGetTemperatureV(gpu, 0) + skew,
    "clocks.sm": nv.nvmlDeviceGetClockInfo(gpu, nv.NVML_CLOCK_SM),
    "clocks.mem": nv.nvmlDeviceGetClockInfo(gpu, nv.NVML_CLOCK_MEM),
    "clocks_throttle_reasons.active": hex(0 if skew else reasons),
}
if query == "--query-gpu":
    print(*(values.get(field, "[N/A]") for field in fields.split(",")), sep=", ")
else:
    for process in nv.nvmlDeviceGetComputeRunningProcesses(gpu):
        print(process.pid, process.usedGpuMemory >> 20, sep=", ")
"""


def command_line(pid):
    try:
        return Path("/proc", pid, "cmdline").read_bytes()
    except OSError:
        return b""


def scenario(loads, is_faulty):
    """The GPU under the loads that are alive. The last character in a load's file is its state."""
    alive = [path for path in sorted(loads.iterdir()) if Path("/proc", path.name).exists()]
    working = [path for path in alive if path.read_text().endswith("1")]
    processes = [
        {
            "pid": int(path.name),
            "memory_mib": 1600,
            "sm_util_pct": 100 // len(working) if path in working else 0,
        }
        for path in alive
    ]
    gpu = {"card": "h100", "processes": processes, "has_gpm": True}
    if working:
        is_tensor_heavy = b"multiply" in command_line(working[0].name)
        tensor, dram = (70, 1) if is_tensor_heavy else (0, 80)
        gpu["activity"] = {"metrics": {1: 100, 2: 95, 3: 60, 5: tensor, 10: dram}}
        gpu |= {"util_pct": 100, "power_w": 700, "throttle_reasons": 0x4}
    if is_faulty:
        # As in a sandbox that lists everything under PID 1, and has no energy counter.
        gpu |= {"energy_j": None, "processes": [it | {"pid": 1} for it in processes[:1]]}
    # The phases are too short for five samples a second to be fair to each process.
    return {"gpus": [gpu], "sampling": "exact"}


def rehearse(directory, is_faulty):
    """The sound machine has no PyTorch, and the faulty one has."""
    loads = directory / "loads"
    loads.mkdir()
    simulator = Simulator(directory, shown := scenario(loads, is_faulty))
    library = ["-shared", "-fPIC", "-o", directory / "libcuda.so.1"]
    subprocess.run(["cc", *library, HERE / "cuda_stand_in.c"], check=True)
    (directory / "torch.py").write_text(TORCH if is_faulty else "raise ImportError")
    (directory / "nvidia-smi").write_text(f"#!{sys.executable}{NVIDIA_SMI}")
    (directory / "nvidia-smi").chmod(0o755)
    environment = simulator.env | {
        "PATH": f"{directory}:{os.environ['PATH']}",
        "PYTHONPATH": f"{directory}:{Path(pynvml.__file__).parent}",
        "LOADS": str(loads),
        "SKEW": str(10 * is_faulty),
    }
    command = [sys.executable, HERE.parent / "hardware", "--seconds", "5"]
    # Another user could not reach the simulator's files.
    command += ["--uid", str(os.getuid())]
    with (
        open(directory / "output", "w") as output,
        subprocess.Popen(command, env=environment, stdout=output) as script,
    ):
        while script.poll() is None:
            if (now := scenario(loads, is_faulty)) != shown:
                simulator.write(shown := now)
            time.sleep(0.01)
    return script.returncode, (directory / "output").read_text()


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Both at once, since they mostly wait."""
    directories = [tmp_path_factory.mktemp(name) for name in ["sound", "faulty"]]
    with ThreadPoolExecutor() as pool:
        sound, faulty = pool.map(rehearse, directories, [False, True])
    # The loads keep time by the clock, which a busy machine upsets. A true fault fails every time.
    for _ in range(2):
        if sound[0] != 0:
            sound = rehearse(tmp_path_factory.mktemp("sound"), False)
    return sound, faulty


def failures(output):
    return set(re.findall(r"^FAILS +(.+?)  ", output, flags=re.MULTILINE))


def test_it_passes_on_a_sound_machine_and_prints_the_costs(runs):
    status, output = runs[0]
    print(output)
    assert (status, failures(output)) == (0, set())
    for cost in [
        r"nvmlDeviceGetTotalEnergyConsumption .*\d",
        r"ok +memory-bound: dram_active_pct +80",
        r"NVML, once initialised: \d",
        r"a loop of CUDA kernels.*\n.*recorder off +\d.*\n.*recorder on +\d.*\n +slowdown -?\d",
    ]:
        assert re.search(cost, output), cost


def test_it_fails_on_what_differs_and_on_what_it_cannot_check(runs):
    status, output = runs[1]
    print(output)
    assert status == 1
    assert failures(output) >= {
        "steady: temperature_c",
        "steady: throttled_s, %",
        "steady: energy_source",
        "steady: gpu_memory_mib",
        "idle: idle_time_s, %",
        "bursty: sm_util_pct",
        "shared: a worker's idle_time_s, %",
        "time: peak_gpu_memory_mib",
        "tensor-heavy: tensor_active_pct",
    }
    assert not failures(output) & {"steady: power_w", "steady: status", "idle: throttled_s, %"}
    assert "a PyTorch training loop" in output
