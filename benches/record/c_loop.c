/* The floor for any recorder: python_loop.py in C, with the same readings and the same two files. */

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { MOST_GPUS = 64, MOST_PROCESSES = 128, CLOCK_SM = 1, CLOCK_MEMORY = 2 };

/* The little of NVML's interface that is needed. Each function returns 0 for success. */
typedef void *Device;
typedef unsigned long long u64;
typedef struct { u64 total, free, used; } Memory;
typedef struct { unsigned gpu, memory; } Utilization;
typedef struct { unsigned version, sensor; int celsius; } Temperature;
typedef struct { unsigned pid; u64 memory; unsigned gpu_instance, compute_instance; } Process;

int nvmlInit_v2(void);
int nvmlDeviceGetCount_v2(unsigned *);
int nvmlDeviceGetHandleByIndex_v2(unsigned, Device *);
int nvmlDeviceGetUUID(Device, char *, unsigned);
int nvmlDeviceGetMemoryInfo(Device, Memory *);
int nvmlDeviceGetUtilizationRates(Device, Utilization *);
int nvmlDeviceGetPowerUsage(Device, unsigned *);
int nvmlDeviceGetTotalEnergyConsumption(Device, u64 *);
int nvmlDeviceGetTemperatureV(Device, Temperature *);
int nvmlDeviceGetClockInfo(Device, int, unsigned *);
int nvmlDeviceGetPerformanceState(Device, unsigned *);
int nvmlDeviceGetCurrentClocksEventReasons(Device, u64 *);
int nvmlDeviceGetComputeRunningProcesses_v3(Device, unsigned *, Process *);

#define CHECK(failed) \
    do { \
        if (failed) { \
            fprintf(stderr, "c_loop: %s\n", #failed); \
            exit(1); \
        } \
    } while (0)

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

static void write_gpu(FILE *file, double now, Device device, const char *uuid) {
    Memory memory;
    Utilization utilization;
    Temperature temperature = {.version = sizeof(Temperature) | 1 << 24};
    unsigned power, sm_clock, memory_clock, pstate;
    u64 energy, reasons;
    CHECK(nvmlDeviceGetMemoryInfo(device, &memory));
    CHECK(nvmlDeviceGetUtilizationRates(device, &utilization));
    CHECK(nvmlDeviceGetPowerUsage(device, &power));
    CHECK(nvmlDeviceGetTotalEnergyConsumption(device, &energy));
    CHECK(nvmlDeviceGetTemperatureV(device, &temperature));
    CHECK(nvmlDeviceGetClockInfo(device, CLOCK_SM, &sm_clock));
    CHECK(nvmlDeviceGetClockInfo(device, CLOCK_MEMORY, &memory_clock));
    CHECK(nvmlDeviceGetPerformanceState(device, &pstate));
    CHECK(nvmlDeviceGetCurrentClocksEventReasons(device, &reasons));
    fprintf(file, "%f,%s,%llu,%llu,%u,%u,%u,%llu,%d,%u,%u,%u,%llu\n", now, uuid, memory.used,
            memory.total, utilization.gpu, utilization.memory, power, energy, temperature.celsius,
            sm_clock, memory_clock, pstate, reasons);
}

/* It stays open. The processes come in the same order each time, so the search starts after the last. */
static int statm_of(unsigned pid) {
    static struct { unsigned pid; int file; } known[MOST_GPUS * MOST_PROCESSES];
    static unsigned count, last;
    for (unsigned tries = 0; tries < count; tries++) {
        last = (last + 1) % count;
        if (known[last].pid == pid) return known[last].file;
    }
    char path[32];
    snprintf(path, sizeof path, "/proc/%u/statm", pid);
    CHECK(count == MOST_GPUS * MOST_PROCESSES);
    last = count++;
    known[last].pid = pid;
    return known[last].file = open(path, O_RDONLY);
}

static unsigned long resident_pages(unsigned pid) {
    char statm[128] = "", *after_size;
    CHECK(pread(statm_of(pid), statm, sizeof statm - 1, 0) < 0);
    strtoul(statm, &after_size, 10);
    return strtoul(after_size, NULL, 10);
}

static void write_processes(FILE *file, double now, Device device, const char *uuid) {
    Process processes[MOST_PROCESSES];
    unsigned count = MOST_PROCESSES;
    CHECK(nvmlDeviceGetComputeRunningProcesses_v3(device, &count, processes));
    for (Process *it = processes; it < processes + count; it++) {
        fprintf(file, "%f,%s,%u,%llu,%lu\n", now, uuid, it->pid, it->memory, resident_pages(it->pid));
    }
}

/* Takes the directory to write in, and the seconds between two samples. */
int main(int argc, char **argv) {
    CHECK(argc != 3 || chdir(argv[1]));
    double period = atof(argv[2]);
    FILE *gpus = fopen("gpus.csv", "w"), *processes = fopen("processes.csv", "w");
    CHECK(!gpus || !processes);

    Device devices[MOST_GPUS];
    char uuids[MOST_GPUS][96];
    unsigned count;
    CHECK(nvmlInit_v2());
    CHECK(nvmlDeviceGetCount_v2(&count) || count > MOST_GPUS);
    for (unsigned index = 0; index < count; index++) {
        CHECK(nvmlDeviceGetHandleByIndex_v2(index, &devices[index]));
        CHECK(nvmlDeviceGetUUID(devices[index], uuids[index], sizeof uuids[index]));
    }

    for (;;) {
        double now = seconds_now();
        for (unsigned index = 0; index < count; index++) {
            write_gpu(gpus, now, devices[index], uuids[index]);
            write_processes(processes, now, devices[index], uuids[index]);
        }
        CHECK(fflush(gpus) || fflush(processes));
        double periods = seconds_now() / period;
        usleep(1e6 * period * ((u64)periods + 1 - periods));
    }
}
