"""Rehearses tests/system/hardware on the simulator. This checks the script, not any hardware."""

import subprocess
import sys
from pathlib import Path

import pytest
from nvml_sim import Simulator

TORCH = """
import json, os, time
from pathlib import Path
from nvml_sim import busy_machine

uint8 = None
scenario = busy_machine(1, [os.getpid()])
scenario["gpus"][0]["processes"][0]["memory_mib"] = 1600
path = Path(os.environ["NVML_SIM"])
path.with_name("load").write_text(json.dumps(scenario))
path.with_name("load").replace(path)

class Tensor:
    def __matmul__(self, other): time.sleep(0.005)

def ones(*shape, **options): return Tensor()

class cuda:
    def synchronize(): pass
"""
NVIDIA_SMI = """
import os, sys
import pynvml as nv

nv.nvmlInit()
gpu = nv.nvmlDeviceGetHandleByIndex(0)
query, fields = sys.argv[2].split("=")
memory = nv.nvmlDeviceGetMemoryInfo(gpu, nv.nvmlMemory_v2)
values = {
    "uuid": nv.nvmlDeviceGetUUID(gpu),
    "name": nv.nvmlDeviceGetName(gpu),
    "driver_version": nv.nvmlSystemGetDriverVersion(),
    "memory.used": memory.used >> 20,
    "memory.total": memory.total >> 20,
    "utilization.gpu": nv.nvmlDeviceGetUtilizationRates(gpu).gpu,
    "power.draw": nv.nvmlDeviceGetPowerUsage(gpu) / 1000,
    "enforced.power.limit": nv.nvmlDeviceGetEnforcedPowerLimit(gpu) / 1000,
    "temperature.gpu": nv.nvmlDeviceGetTemperatureV(gpu, 0) + int(os.environ["SKEW"]),
    "clocks.sm": nv.nvmlDeviceGetClockInfo(gpu, nv.NVML_CLOCK_SM),
    "clocks.mem": nv.nvmlDeviceGetClockInfo(gpu, nv.NVML_CLOCK_MEM),
}
if query == "--query-gpu":
    print(*(values[field] for field in fields.split(",")), sep=", ")
else:
    for process in nv.nvmlDeviceGetComputeRunningProcesses(gpu):
        print(process.pid, process.usedGpuMemory >> 20, sep=", ")
"""


@pytest.mark.parametrize(("skew", "differences"), [(0, []), (10, ["temperature_c"])])
def test_the_script_passes_only_while_the_tools_agree(tmp_path, skew, differences):
    environment = Simulator(tmp_path, {"gpus": [{}]}).env
    # Without this file the library follows plain renames, which is all that the stand-in does.
    (tmp_path / "scenario.json.shared").unlink()
    (tmp_path / "torch.py").write_text(TORCH)
    (tmp_path / "nvidia-smi").write_text(f"#!{sys.executable}{NVIDIA_SMI}")
    (tmp_path / "nvidia-smi").chmod(0o755)
    for search_path in ["PATH", "PYTHONPATH"]:
        environment[search_path] = f"{tmp_path}:{environment[search_path]}"
    command = [sys.executable, Path(__file__).parents[1] / "hardware", "--seconds", "4"]
    environment["SKEW"] = str(skew)
    run = subprocess.run(
        command,
        env=environment,
        text=True,
        stdout=subprocess.PIPE,
        timeout=120,
        check=False,
    )
    print(run.stdout)
    lines = run.stdout.splitlines()
    assert [line.split()[1] for line in lines if line.startswith("DIFFERS")] == differences
    assert run.returncode == len(differences)
    assert "time: peak_gpu_memory_mib" in run.stdout
