"""Times each workload in reel and then in its peers, and prints a Markdown table."""

import argparse
import json
import os
import statistics
import subprocess
import time

import peers

REPETITIONS = 7


def time_reel(program: str, workload: str, seconds: float) -> tuple[float, str]:
    """The median time in microseconds, and the device."""
    command = [
        program,
        f"--benchmark_filter=^{workload}/real_time",
        f"--benchmark_repetitions={REPETITIONS}",
        f"--benchmark_min_time={seconds / REPETITIONS}",
        "--benchmark_format=json",
    ]
    report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    median = next(row for row in report["benchmarks"] if row.get("aggregate_name") == "median")
    return median["real_time"], report["context"]["device"]


def time_peer(work: peers.Work, device: str, seconds: float) -> float:
    """The median time in microseconds, over batches long enough to hide the clock's cost."""

    def time_batch(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            work()
        peers.synchronize(device)
        return (time.perf_counter() - start) / calls

    time_batch(1)
    calls = max(1, int(seconds / REPETITIONS / time_batch(1)))
    return 1e6 * statistics.median(time_batch(calls) for _ in range(REPETITIONS))


def show(microseconds: float) -> str:
    return f"{microseconds:.3g} us" if microseconds < 999.5 else f"{microseconds / 1e3:.3g} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the reel_benchmarks program")
    parser.add_argument("--filter", default=".", help="a regular expression for workloads")
    parser.add_argument("--seconds", type=float, default=1.0, help="for each timing")
    arguments = parser.parse_args()

    peers.require_compiled_loop()
    listing = [
        arguments.program,
        "--benchmark_list_tests",
        f"--benchmark_filter={arguments.filter}",
    ]
    names = subprocess.run(listing, check=True, stdout=subprocess.PIPE, text=True).stdout.split()
    print(f"{peers.versions()}; {os.cpu_count()} cores\n")
    print("| Workload | Device | reel | Fastest peer | Ratio |\n|---|---|--:|--:|--:|")
    for workload in (name.removesuffix("/real_time") for name in names):
        ours, device = time_reel(arguments.program, workload, arguments.seconds)
        theirs = [
            (time_peer(work, device, arguments.seconds), peer)
            for peer, work in peers.work_for(workload, device).items()
        ]
        versus = " |"
        if theirs:
            fastest, peer = min(theirs)
            versus = f"{peer} {show(fastest)} | {fastest / ours:.1f}x"
        print(f"| {workload} | {device} | {show(ours)} | {versus} |", flush=True)


if __name__ == "__main__":
    main()
