"""What nvcc made of the kernels: their registers, spills and loops."""

import os
import re
import subprocess
import sysconfig
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

TOOLS = Path(sysconfig.get_path("purelib"), "nvidia/cu13/bin")


def output_of(*command: str | Path, given: str | None = None) -> str:
    environment = os.environ | {"PATH": f"{TOOLS}:{os.environ['PATH']}"}
    return subprocess.check_output(command, input=given, text=True, env=environment)


def without_parameters(signature: str) -> str:
    """The two compilers spell a kernel's name alike, but not always its parameters."""
    return signature.replace("(anonymous namespace)::", "").removeprefix("void ").split("(")[0]


@dataclass
class Kernel:
    symbol: str
    object_file: Path
    registers: int
    stack_bytes: int

    @staticmethod
    def all_in(path: Path) -> "list[Kernel]":
        usage = output_of("cuobjdump", "--dump-resource-usage", path)
        rows = re.findall(r"Function (\S+):\s+REG:(\d+) STACK:(\d+)", usage)
        return [Kernel(name, path, int(registers), int(stack)) for name, registers, stack in rows]

    @cached_property
    def listing(self) -> list[tuple[int, str]]:
        text = output_of("cuobjdump", "--dump-sass", "--function", self.symbol, self.object_file)
        lines = re.findall(r"/\*([0-9a-f]{4,})\*/\s+(?:@!?U?P\d\s+)?(.*?);", text)
        return [(int(address, 16), instruction) for address, instruction in lines]

    @cached_property
    def spilled_bytes(self) -> int:
        """Spills lie on the stack, as do indexed arrays, and only ptxas can tell the two apart."""
        if self.stack_bytes == 0:
            return 0
        dump = output_of("cuobjdump", "--dump-ptx", self.object_file)
        ptx = dump[dump.index(".version") :].partition("Fatbin")[0]
        command = ["ptxas", "-v", "-arch=sm_90", "--fmad=false", "-e", self.symbol]
        report = subprocess.run(
            [*command, "-o", os.devnull, "-"], input=ptx, text=True, capture_output=True, check=True
        ).stderr
        return sum(map(int, re.findall(r"(\d+) bytes spill stores", report)))

    def loops(self) -> list[list[str]]:
        """The opcodes from the target of each backward branch to that branch."""
        found = []
        for end, instruction in self.listing:
            branch = re.fullmatch(r"BRA\b.*0x([0-9a-f]+)\s*", instruction)
            if branch and int(branch[1], 16) < end:
                body = [each for at, each in self.listing if int(branch[1], 16) <= at <= end]
                found.append([re.split(r"[. ]", each)[0] for each in body])
        return found

    def shortest_loop_with(self, counts: dict[str, int]) -> list[str]:
        loops = [
            each for each in self.loops() if all(each.count(op) >= n for op, n in counts.items())
        ]
        return min(loops, key=len)


def kernels_in(build: Path) -> dict[str, Kernel]:
    kernels: dict[str, Kernel] = {}
    for path in sorted((build / "CMakeFiles/reel_cuda.dir").rglob("*.cu.o")):
        found = Kernel.all_in(path)
        names = output_of("c++filt", given="\n".join(each.symbol for each in found)).splitlines()
        kernels |= dict(zip(map(without_parameters, names), found, strict=True))
    return kernels


def names_by_place(program: Path) -> dict[int, str]:
    """The emulated program's functions, by their distance from its origin."""
    symbols = re.findall(r"^([0-9a-f]+) [tTwW] (.*)$", output_of("nm", "-C", program), re.MULTILINE)
    origin = next(int(address, 16) for address, name in symbols if name == "reel_count_origin")
    return {int(address, 16) - origin: without_parameters(name) for address, name in symbols}
