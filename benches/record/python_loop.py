"""The fastest peer: the least that an nvidia-ml-py script can do to log GPUs and processes."""

import csv
import os
import sys
import time

import pynvml as nv


def main(directory: str, period: float) -> None:
    nv.nvmlInit()
    handles = [nv.nvmlDeviceGetHandleByIndex(i) for i in range(nv.nvmlDeviceGetCount())]
    uuids = [nv.nvmlDeviceGetUUID(handle) for handle in handles]
    statms: dict[int, int] = {}
    with (
        open(f"{directory}/gpus.csv", "w") as gpu_file,
        open(f"{directory}/processes.csv", "w") as process_file,
    ):
        gpus, processes = csv.writer(gpu_file), csv.writer(process_file)
        while True:
            now = time.time()
            for handle, uuid in zip(handles, uuids, strict=True):
                memory = nv.nvmlDeviceGetMemoryInfo(handle)
                utilization = nv.nvmlDeviceGetUtilizationRates(handle)
                gpus.writerow(
                    (
                        now,
                        uuid,
                        memory.used,
                        memory.total,
                        utilization.gpu,
                        utilization.memory,
                        nv.nvmlDeviceGetPowerUsage(handle),
                        nv.nvmlDeviceGetTotalEnergyConsumption(handle),
                        nv.nvmlDeviceGetTemperatureV(handle, nv.NVML_TEMPERATURE_GPU),
                        nv.nvmlDeviceGetClockInfo(handle, nv.NVML_CLOCK_SM),
                        nv.nvmlDeviceGetClockInfo(handle, nv.NVML_CLOCK_MEM),
                        nv.nvmlDeviceGetPerformanceState(handle),
                        nv.nvmlDeviceGetCurrentClocksEventReasons(handle),
                    )
                )
                for process in nv.nvmlDeviceGetComputeRunningProcesses(handle):
                    if process.pid not in statms:
                        statms[process.pid] = os.open(f"/proc/{process.pid}/statm", os.O_RDONLY)
                    pages = int(os.pread(statms[process.pid], 128, 0).split()[1])
                    processes.writerow((now, uuid, process.pid, process.usedGpuMemory, pages))
            gpu_file.flush()
            process_file.flush()
            time.sleep(period - time.time() % period)


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]))
