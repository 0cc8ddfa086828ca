"""Stands in for torchrun: four ranks with threads, each with eight forked loaders.

Each rank prints its PID. All wake once a second, until their standard input ends.
"""

import os
import select
import threading

RANKS, LOADERS, THREADS = 4, 8, 16


def work() -> None:
    while not select.select([0], [], [], 1)[0]:
        pass


def rank() -> None:
    data = b"x" * (20 << 20)
    for _ in range(LOADERS):
        if os.fork() == 0:
            return work()
    for _ in range(THREADS):
        threading.Thread(target=select.select, args=([0], [], [])).start()
    os.write(1, b"%d\n" % os.getpid())
    work()
    del data


if __name__ == "__main__":
    if any(os.fork() == 0 for _ in range(RANKS)):
        rank()
    else:
        work()
