"""The recorder's cost beside its peers, on simulated GPUs with live processes, and on one core.

Each figure is the median of the rounds, with their range. Unless --only names others, it runs
peers, same_rows and crowd, which take about 8 minutes together.
"""

import argparse
import os
from collections.abc import Callable, Iterable, Iterator
from statistics import median

from machines import (
    Machine,
    MachineWithRuns,
    PlainMachine,
    RestlessMachine,
    active_machine,
    crowded_machine,
    divided_machine,
    launched_ranks,
)
from measure import Round, measure, time_overheads_s
from nvml_sim import Scenario, live_processes

PERIOD_S = 0.1
SLOW_CALLS = [
    {"function": function, "effect": {"delay_ms": 4.5}}
    for function in ["RunningProcess", "ProcessUtilization", "SampleGet"]
]
# The calls that took over 0.1 ms on an H100 with driver 580, in a virtual machine.
H100_CALLS = [
    {"function": function, "effect": {"delay_ms": millis}}
    for function, millis in {
        "GpmMetricsGet": 3.6,
        "TotalEnergyConsumption": 3.0,
        "ProcessUtilization": 1.8,
        "FieldValues": 0.72,
        "MigMode": 0.43,
        "RepairStatus": 0.26,
        "GpmSampleGet": 0.15,
    }.items()
]
NAMES = {
    "gpulogd": "gpulogd",
    "older_gpulogd": "the older gpulogd",
    "c_loop": "a bare C loop",
    "python_loop": "a minimal `nvidia-ml-py` loop",
    "nvitop_loop": "nvitop's collector",
}
# What is measured, its value in each round, and its unit.
Result = tuple[str, list[float], str]
# By recorder.
Rounds = dict[str, list[Round]]


def spread(values: Iterable[float], unit: str) -> str:
    ordered = sorted(values)
    return f"{median(ordered):.3g}{unit} ({ordered[0]:.3g} to {ordered[-1]:.3g})"


def ms_per_sample(one: Round) -> float:
    return 1e3 * one.cpu_s / one.samples


def cpu_pct(one: Round) -> float:
    return 100 * one.cpu_s / one.seconds


def driver_pct(one: Round) -> float:
    return 100 * one.driver_s / one.seconds


def take_turns(
    recorders: list[str], machine: Machine, period_s: float | None, seconds: float, count: int
) -> Rounds:
    """Spreads the machine's noise over all of them. The older gpulogd runs only if there is one."""
    rounds: Rounds = {name: [] for name in recorders}
    if "OLDER_GPULOGD" not in os.environ:
        rounds.pop("older_gpulogd", None)
    for name in list(rounds) * count:
        rounds[name].append(measure(name, machine, period_s, seconds))
    return rounds


def against_others(title: str, rounds: Rounds, cost: Callable[[Round], float]) -> Iterator[Result]:
    for name, theirs in rounds.items():
        if name != "gpulogd":
            pairs = zip(rounds["gpulogd"], theirs, strict=True)
            yield f"{title}, against {NAMES[name]}", [cost(a) / cost(b) for a, b in pairs], " ×"


def print_table(title: str, rounds: Rounds) -> None:
    print(f"| {title} | CPU per sample | Resident | PSS | Driver calls per sample |")
    print("|---|---|---|---|---|")
    for name, runs in rounds.items():
        cells = [
            spread(map(ms_per_sample, runs), " ms"),
            f"{median(it.rss_mib for it in runs):.1f} MiB",
            f"{median(it.pss_mib for it in runs):.1f} MiB",
            f"{median(it.driver_calls / it.samples for it in runs):.0f}",
        ]
        print(f"| {NAMES[name]} | {' | '.join(cells)} |")
    print(flush=True)


def peers(pids: list[int], args: argparse.Namespace) -> Iterator[Result]:
    recorders = ["gpulogd", "older_gpulogd", "c_loop", "python_loop"]
    machine = Machine(active_machine(8, pids))
    rounds = take_turns(recorders, machine, PERIOD_S, args.seconds, args.rounds)
    print_table("A row every 100 ms", rounds)
    yield from against_others("CPU per sample", rounds, ms_per_sample)
    ours = rounds["gpulogd"]
    yield "Memory, both processes (PSS)", [it.pss_mib for it in ours], " MiB"
    yield "Its growth over a round", [it.pss_mib - it.first_pss_mib for it in ours], " MiB"
    yield "From start to the first row", [1e3 * it.first_row_s for it in ours], " ms"


def nvitop(pids: list[int], args: argparse.Namespace) -> Iterator[Result]:
    machine = Machine(active_machine(8, pids))
    rounds = take_turns(["gpulogd", "nvitop_loop"], machine, PERIOD_S, args.seconds, args.rounds)
    print_table("A row every 100 ms", rounds)
    yield from against_others("CPU per sample", rounds, ms_per_sample)


def same_rows(pids: list[int], args: argparse.Namespace) -> Iterator[Result]:
    recorders, machine = ["gpulogd", "older_gpulogd"], PlainMachine(8, pids)
    rounds = take_turns(recorders, machine, PERIOD_S, args.seconds, args.rounds)
    yield from against_others("CPU per sample for the same rows", rounds, ms_per_sample)
    rounds = take_turns(recorders, machine, 60, 2 * args.seconds, args.rounds)
    yield from against_others("The same with a poll a second", rounds, cpu_pct)


def crowd(_pids: list[int], args: argparse.Namespace) -> Iterator[Result]:
    with crowded_machine(64, 5000) as machine:
        recorders = ["gpulogd", "older_gpulogd"]
        rounds = take_turns(recorders, machine, args.crowd_interval, args.seconds, args.rounds)
    title = "64 GPUs and 5,000 processes"
    print_table(f"{title}, a row every {args.crowd_interval:g} s", rounds)
    yield f"CPU with {title}", [cpu_pct(it) for it in rounds["gpulogd"]], "%"
    yield "Of that, time inside the simulator", [driver_pct(it) for it in rounds["gpulogd"]], "%"
    yield from against_others(f"CPU per sample with {title}", rounds, ms_per_sample)


def minute(pids: list[int], args: argparse.Namespace) -> Iterator[Result]:
    def over_a_minute(pids: list[int]) -> list[float]:
        machine = Machine(active_machine(8, pids))
        return [cpu_pct(measure("gpulogd", machine, None, 60)) for _ in range(args.rounds)]

    yield (
        "CPU over a minute at default settings, while the processes sleep",
        over_a_minute(pids),
        "%",
    )
    with live_processes(len(pids), awake=True) as running:
        yield "The same, while they run", over_a_minute(running), "%"


def runs(_pids: list[int], args: argparse.Namespace) -> Iterator[Result]:
    with launched_ranks(8) as ranks:
        for others in [5000, 0]:
            with crowded_machine(1, others):
                machine = MachineWithRuns(8, ranks)
                rounds = [measure("gpulogd", machine, None, 60) for _ in range(args.rounds)]
            title = f"8 runs of 32 ranks and 256 workers, beside {others:,} other processes"
            yield f"{title}: CPU over a minute", [cpu_pct(it) for it in rounds], "%"
            yield f"{title}: memory (PSS)", [it.pss_mib for it in rounds], " MiB"


def time_inside(title: str, scenario: Scenario, rounds: int) -> Iterator[Result]:
    for kind, memory in [(Machine, "steady"), (RestlessMachine, "changing at every poll")]:
        machine = kind(scenario)
        shares = [driver_pct(measure("gpulogd", machine, None, 60)) for _ in range(rounds)]
        yield f"{title}, memory {memory}", shares, "%"


def driver(pids: list[int], args: argparse.Namespace) -> Iterator[Result]:
    title = "Time inside a driver whose slow calls take 4.5 ms"
    yield from time_inside(title, active_machine(8, pids) | {"faults": SLOW_CALLS}, args.rounds)


def h100(pids: list[int], args: argparse.Namespace) -> Iterator[Result]:
    for count in [1, 8]:
        scenario = active_machine(count, pids[: 4 * count]) | {"faults": H100_CALLS}
        title = f"Time inside a driver as slow as a real H100's, {count} of them"
        yield from time_inside(title, scenario, args.rounds)


def mig(_pids: list[int], args: argparse.Namespace) -> Iterator[Result]:
    title = "Time inside that slow driver with 8 GPUs of 7 MIG instances"
    with live_processes(56) as pids:
        scenario = divided_machine(8, pids) | {"faults": SLOW_CALLS}
        yield from time_inside(title, scenario, args.rounds)


def wrapper(pids: list[int], args: argparse.Namespace) -> Iterator[Result]:
    added = time_overheads_s(active_machine(8, pids), 10 * args.rounds)
    yield "What `gpulogd time` adds to a command", [1e3 * it for it in added], " ms"


Comparison = Callable[[list[int], argparse.Namespace], Iterator[Result]]
COMPARISONS: dict[str, Comparison] = {
    it.__name__: it
    for it in [peers, same_rows, crowd, nvitop, minute, runs, driver, h100, mig, wrapper]
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/record/run", description=__doc__)
    parser.add_argument("--only", action="append", choices=COMPARISONS, help="may be repeated")
    parser.add_argument("--older", metavar="BINARY", help="an earlier gpulogd to compare with")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--seconds", type=float, default=4, help="of a round; twice as many at slower polls"
    )
    parser.add_argument("--crowd-interval", type=float, default=PERIOD_S, metavar="SECONDS")
    args = parser.parse_args()
    if args.older:
        os.environ["OLDER_GPULOGD"] = os.path.abspath(args.older)
    print(f"{args.rounds} rounds; load average {os.getloadavg()[0]:.1f} at the start\n")
    with live_processes(32) as pids:
        chosen = args.only or ["peers", "same_rows", "crowd"]
        results = [it for name in chosen for it in COMPARISONS[name](pids, args)]
    print("| Measure | Median and range |\n|---|---|")
    for name, values, unit in results:
        print(f"| {name} | {spread(values, unit)} |")


if __name__ == "__main__":
    main()
