/* A process for `gpulogd time` to follow. It writes its PID to NAME.pid, and then carries out each
 * order that appears in NAME.order: "hold MIB", "spike MIB" or "exit STATUS". It counts SIGINTs. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void note_interrupt(int signal) {
    if (write(STDOUT_FILENO, "SIGINT\n", 7) < 0) _exit(signal);
}

static void hold(size_t mib) {
    static void *held;
    static size_t size;
    if (size) munmap(held, size);
    size = mib << 20;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE;
    if (size) held = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, -1, 0);
}

int main(int argc, char **argv) {
    char pid_path[256], order_path[256], verb[16];
    int number;
    if (argc < 2) return 2;
    signal(SIGINT, note_interrupt);
    snprintf(pid_path, sizeof pid_path, "%s.pid", argv[1]);
    snprintf(order_path, sizeof order_path, "%s.order", argv[1]);
    FILE *file = fopen(pid_path, "w");
    fprintf(file, "%d\n", getpid());
    fclose(file);
    /* It ends with the test's directory. */
    for (; access(pid_path, F_OK) == 0; usleep(2000)) {
        if (!(file = fopen(order_path, "r"))) continue;
        int is_whole = fscanf(file, "%15s %d", verb, &number) == 2;
        fclose(file);
        if (!is_whole) continue;
        if (strcmp(verb, "exit") != 0) hold(number);
        if (strcmp(verb, "spike") == 0) hold(0);
        unlink(order_path);
        if (strcmp(verb, "exit") == 0) return number;
    }
    return 0;
}
