/* A process for gpulogd to follow. It writes its PID to NAME.pid, and then carries out each
 * order that appears in NAME.order. It counts SIGINTs.
 *
 *   hold MIB     hold this much RAM from now on
 *   spike MIB    hold it for a moment
 *   fork COUNT   start children that share its RAM, and that end when it does
 *   unfork COUNT end so many of those, and wait for them
 *   burn MS      use this much CPU time
 *   rank COUNT   start this program again as NAME-0, NAME-1 and so on, as a launcher does
 *   wait COUNT   wait for so many children
 *   die SIGNAL
 *   leave 0      end the main thread, and go on in another
 *   exit STATUS
 */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static char **arguments, pid_path[256], order_path[256];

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

static pid_t forks[64];
static int fork_count;

static void fork_children(int count) {
    pid_t parent = getpid();
    while (count-- > 0) {
        if ((forks[fork_count++ % 64] = fork()) != 0) continue;
        while (getppid() == parent) usleep(50000);
        _exit(0);
    }
}

static void end_children(int count) {
    while (count-- > 0 && fork_count > 0) {
        pid_t child = forks[--fork_count % 64];
        if (child > 0 && kill(child, SIGKILL) == 0) waitpid(child, NULL, 0);
    }
}

static void start_ranks(int count) {
    char name[256];
    for (int rank = 0; rank < count; rank++) {
        snprintf(name, sizeof name, "%s-%d", arguments[1], rank);
        /* torchrun gives each rank a session of its own. */
        if (fork() == 0 && setsid()) _exit(execl("/proc/self/exe", arguments[0], name, NULL));
    }
}

static void burn(long ms) {
    clock_t end = clock() + ms * (CLOCKS_PER_SEC / 1000);
    while (clock() < end)
        for (volatile int turn = 0; turn < 1000000; turn++) continue;
}

static void *obey(void *unused) {
    char verb[16];
    int number;
    /* It ends with the test's directory. */
    for (; access(pid_path, F_OK) == 0; usleep(2000)) {
        FILE *file = fopen(order_path, "r");
        if (!file) continue;
        int is_whole = fscanf(file, "%15s %d", verb, &number) == 2;
        fclose(file);
        if (!is_whole) continue;
        if (strcmp(verb, "hold") == 0 || strcmp(verb, "spike") == 0) hold(number);
        if (strcmp(verb, "spike") == 0) hold(0);
        if (strcmp(verb, "fork") == 0) fork_children(number);
        if (strcmp(verb, "unfork") == 0) end_children(number);
        if (strcmp(verb, "burn") == 0) burn(number);
        if (strcmp(verb, "rank") == 0) start_ranks(number);
        if (strcmp(verb, "wait") == 0)
            for (int left = number; left > 0; left--) wait(NULL);
        unlink(order_path);
        if (strcmp(verb, "die") == 0) raise(number);
        if (strcmp(verb, "exit") == 0) exit(number);
        if (strcmp(verb, "leave") == 0) {
            pthread_t thread;
            pthread_create(&thread, NULL, obey, unused);
            pthread_exit(NULL);
        }
    }
    exit(0);
}

int main(int argc, char **argv) {
    if (argc < 2) return 2;
    arguments = argv;
    signal(SIGINT, note_interrupt);
    snprintf(pid_path, sizeof pid_path, "%s.pid", argv[1]);
    snprintf(order_path, sizeof order_path, "%s.order", argv[1]);
    FILE *file = fopen(pid_path, "w");
    fprintf(file, "%d\n", getpid());
    fclose(file);
    obey(NULL);
}
