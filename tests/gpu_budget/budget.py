"""Prints the GPU kernels' counted costs beside their budgets, and fails if one is over."""

import argparse
import json
import math
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import compiled
from generated import Generated, differs_under_nvcc

ANY = math.inf
TILE_STEPS = 16  # that a thread takes in each turn of a biquad's loop
PLAIN_SUMS, INTERPRETER = "reel::detail::add_up_parts", "reel::detail::interpret"


@dataclass(frozen=True)
class Budget:
    """Bytes are for each sample. For a graph, the launches are its nodes."""

    launches: float
    distinct: float = ANY
    requested: float = ANY
    registers: float = ANY
    instructions: float = ANY  # for each sample
    ffma_percent: float = 0  # of the inner loop, at least
    copies: float = ANY  # launches round the graph
    longest_thread: float = ANY  # in loads
    fused: float = ANY  # instructions for each element, in the longest generated loop or plain sum
    warp_millions: float = ANY  # of instructions, in all generated loops
    cell: float = ANY  # instructions for each step, in the longest loop of a scan
    interpreted: float = 2**15  # the most elements that are left to the interpreter at once


CUTOFFS = ["", ", 20 Hz", ", 5 Hz"]
BUDGETS = {
    "biquad [1024, 65536]": Budget(1, 8.1, 22, registers=128, instructions=32),
    "biquad [1, 2^26]": Budget(4, 8.5, 24),
    **{f"lfilter_batch forward{cutoff}": Budget(3, 12.5, 40) for cutoff in CUTOFFS},
    **{f"lfilter_batch backward{cutoff}": Budget(3, 16.5, 70) for cutoff in CUTOFFS},
    "sosfilt forward": Budget(3, 13, 200),
    "lfilter_order8 forward": Budget(6, 34, 120),
    "allpole_varying forward": Budget(3, 180, 400),
    **{f"running_{op}": Budget(1, 8.1, 12) for op in ["mean", "max", "var", "median"]},
    "running_median, size 310": Budget(1, 8.1, 12),
    "running_max backward": Budget(2, 17, 24),
    "running_var backward": Budget(1, 12.1, 17),
    "gather backward": Budget(4, 116, 230),
    "conv_dense, weight gradient": Budget(4, 10, 40, ffma_percent=60),
    "conv_depthwise, weight gradient": Budget(4, 10, 40, ffma_percent=60),
    "1x1 convolution, weight gradient": Budget(3, 9, 16, registers=128, longest_thread=400),
    # All but these loads are from shared memory.
    "envelope": Budget(1, 8.1, 8.1, longest_thread=6.1 * 65536),
    "sum": Budget(3, 4.1, 4.1, fused=16, longest_thread=64),
    "sum of a product, in a graph": Budget(4, 4.1, 4.1, fused=16, longest_thread=64),
    "fused x * 2 + 1": Budget(1, 8.1, 8.1, fused=16, longest_thread=16),
    "fused elementwise": Budget(1, 8.1, 8.1, fused=60, longest_thread=16),
    "step_small": Budget(6, copies=2),
    "step_large": Budget(10, copies=2),
    # A model's sample is an element of its target. These keep the counts from growing.
    "model_wavenet": Budget(130, 23000, 31500),
    "model_amp": Budget(330, 33000, 48000, warp_millions=130),
    "model_compressor": Budget(25, 71, 86),
    "model_synth": Budget(13, 39, 1850, warp_millions=35),
    "model_spectral": Budget(67, 2150, 2900),
    "model_shaper": Budget(25, 1650, 1720),
    "model_lru": Budget(53, 535, 565),
    "model_lstm_unrolled": Budget(8305, 96000, 212000),
    "model_lstm": Budget(19, 5950, 6100),
    "model_gru": Budget(23, 5300, 5400),
    "model_lstm_single": Budget(19, 5750, 5750),
    "model_clipper": Budget(25, 40, 220, cell=550),
    "model_ladder": Budget(25, 120, 750, cell=500),
    "model_statespace": Budget(45, 720, 20000, cell=530),
    "model_lstm_scanned": Budget(40, 7400, 73000, cell=620),
    "model_mamba_scanned": Budget(60, 960, 1700, cell=450),
    "lstm with 128 units": Budget(40, 33000, 1.1e6, cell=640),
}
# These add 1 to an array, badly. Each must be over just the budgets that it names.
PLANTED = {
    "planted strided access": {"requested"},
    "planted extra pass": {"launches", "distinct", "requested"},
    "planted serial work": {"longest thread"},
    "planted long loop": {"fused", "warp millions"},
    "planted interpreter": {"interpreted", "longest thread"},
}
ONE_PASS = Budget(1, 8.1, 8.1, longest_thread=16, fused=16, warp_millions=16 * 2**16 / 32e6)
COLUMNS = ["launches", "distinct", "requested", "registers", "spills", "inner loop"]
COLUMNS += ["longest thread", "fused", "warp millions", "interpreted"]
SCRATCH = tempfile.TemporaryDirectory()


@cache
def generated(source: str) -> Generated:
    return Generated(source, Path(SCRATCH.name))


class Row:
    def __init__(self, counted: Any, names: dict[int, str], kernels: dict[str, compiled.Kernel]):
        self.name: str = counted["name"]
        self.cells: dict[str, str] = dict.fromkeys(COLUMNS, "")
        self.over: set[str] = set()
        budget = ONE_PASS if self.name in PLANTED else BUDGETS[self.name]
        full, small = counted["full"], counted["small"]
        self.check("launches", full["nodes"] or len(full["launches"]), budget.launches)
        if budget.copies != ANY:
            self.check("launches", len(full["launches"]) - full["nodes"], budget.copies, " copies")
        for kind in ["distinct", "requested"]:
            total = sum(launch[kind] for launch in small["launches"])
            self.check(kind, total / small["samples"], getattr(budget, kind))

        longest = max(launch["longest_thread"] for launch in small["launches"])
        self.check("longest thread", longest, budget.longest_thread)

        plans = [[each["kernel"] for each in size["launches"]] for size in (full, small)]
        if plans[0] != plans[1] and not full["nodes"]:
            self.over.add("the smaller size takes another launch plan")
        used = [kernels[names[place]] for place in set(plans[0]) if place != 0]
        loops = [
            (generated(counted["sources"][each["source"]]), each["elements"])
            for each in full["launches"]
            if "source" in each
        ]
        registers = [each.registers for each in used] + [x.kernel.registers for x, _ in loops]
        self.check("registers", max(registers), budget.registers)
        spills = [each.spilled_bytes for each in used] + [x.spilled_bytes for x, _ in loops]
        self.check("spills", sum(spills), 0)

        if steps := [loop.instructions for loop, _ in loops if loop.is_cell]:
            self.check("inner loop", max(steps), budget.cell, " a step")
        loops = [each for each in loops if not each[0].is_cell]
        lengths = [loop.instructions for loop, _ in loops]
        if PLAIN_SUMS in [names.get(place) for place in plans[0]]:
            lengths.append(len(kernels[PLAIN_SUMS].shortest_loop_with({"LDG": 4, "F2F": 4})) / 4)
        if lengths:
            self.check("fused", max(lengths), budget.fused)
        if loops:
            total = sum(loop.instructions * elements for loop, elements in loops)
            self.check("warp millions", total / 32e6, budget.warp_millions)
        left = [x["first_word"] for x in full["launches"] if names.get(x["kernel"]) == INTERPRETER]
        if left:
            self.check("interpreted", max(left), budget.interpreted)

        busiest = max(small["launches"], key=lambda launch: launch["requested"])["kernel"]
        if budget.instructions != ANY:
            moves = dict.fromkeys(["LDG", "STG"], TILE_STEPS)
            loop = kernels[names[busiest]].shortest_loop_with(moves)
            self.check("inner loop", len(loop) / TILE_STEPS, budget.instructions, " a sample")
        if budget.ffma_percent:
            loop = kernels[names[busiest]].shortest_loop_with({"FFMA": 1})
            percent = 100 * loop.count("FFMA") / len(loop)
            self.cells["inner loop"] = f"{percent:.0f}% FFMA / {budget.ffma_percent}%"
            if percent < budget.ffma_percent:
                self.over.add("inner loop")

    def check(self, column: str, value: float, limit: float, unit: str = "") -> None:
        shown = f"{value:.0f}" if value >= 100 else f"{value:.3g}"
        cell = f"{shown}{'' if limit == ANY else f' / {limit:g}'}{unit}"
        self.cells[column] += f", {cell}" if self.cells[column] else cell
        if value > limit:
            self.over.add(column)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counter", type=Path, help="reel_gpu_count, of the emulated build")
    parser.add_argument("cuda_build", type=Path, help="a build by nvcc, for sm_90")
    parser.add_argument("--filter", default="", help="a part of the rows' names")
    arguments = parser.parse_args()
    names = compiled.names_by_place(arguments.counter)
    kernels = compiled.kernels_in(arguments.cuda_build)

    print("Each cell is a count / its budget. Bytes are for each sample.\n")
    print(f"| Work | {' | '.join(column.capitalize() for column in COLUMNS)} |")
    print(f"|---|{'--:|' * len(COLUMNS)}")
    failures = []
    wanted = [name for name in [*BUDGETS, *PLANTED] if arguments.filter in name]

    def counted(name: str) -> Any:
        return json.loads(compiled.output_of(arguments.counter, name))

    def compare_compilers() -> bool:
        loops = [generated(source) for source in counted("every function")["sources"]]
        return differs_under_nvcc(loops, Path(SCRATCH.name))

    with ThreadPoolExecutor(2) as pool:
        differs = pool.submit(compare_compilers if arguments.filter in "every function" else bool)
        for row in pool.map(lambda name: Row(counted(name), names, kernels), wanted):
            print(f"| {row.name} | {' | '.join(row.cells.values())} |", flush=True)
            if row.over != PLANTED.get(row.name, set()):
                failures.append(
                    f"{row.name} is over budget in: {', '.join(sorted(row.over)) or 'nothing'}"
                )
    if differs.result():
        failures.append("NVRTC and nvcc compute some elementwise function differently")
    print("", *failures or ["Every row holds, and each planted fault is caught."], sep="\n")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
