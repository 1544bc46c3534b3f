"""What the real NVRTC makes of the sources that the emulator was given."""

import ctypes
import hashlib
import re
import shutil
from collections import Counter
from functools import cache
from pathlib import Path

from compiled import Kernel, output_of

TOOLKIT = Path(shutil.which("nvcc") or "nvcc").resolve().parents[1]
NVRTC = ctypes.CDLL(str(next(TOOLKIT.glob("lib*/libnvrtc.so"))))
START = 'namespace reel::detail {\nextern "C"'
STANDARD_HEADERS = ["algorithm", "cmath", "complex", "cstdint", "cstring", "limits", "numbers"]


@cache
def newest_architecture() -> int:
    count = ctypes.c_int()
    NVRTC.nvrtcGetNumSupportedArchs(ctypes.byref(count))
    architectures = (ctypes.c_int * count.value)()
    NVRTC.nvrtcGetSupportedArchs(architectures)
    return int(max(architectures))


class Generated:
    """The source's first line has the options that reel gave."""

    def __init__(self, source: str, folder: Path):
        self.source = source
        self.path = folder / f"{hashlib.sha256(source.encode()).hexdigest()}.cubin"
        self.spilled_bytes = 0
        for architecture in 75, newest_architecture(), 90:
            cubin, log = self.compile(architecture)
            spills = re.findall(r"(\d+) bytes spill stores", log)
            assert spills, log
            self.spilled_bytes += sum(map(int, spills))
        self.path.write_bytes(cubin)
        [self.kernel] = Kernel.all_in(self.path)
        self.is_cell = "using Block = CellBlock<" in source
        at_once = int(re.findall(r"(?:kAtOnce|kAhead) = (\d+);", source)[-1])
        self.instructions = max(map(len, self.kernel.loops())) / at_once

    def compile(self, architecture: int) -> tuple[bytes, str]:
        line = re.sub(r"sm_\d+", f"sm_{architecture}", self.source.partition("\n")[0])
        options = [each.encode() for each in [*line.split()[1:], "--ptxas-options=-v"]]
        program = ctypes.c_void_p()
        NVRTC.nvrtcCreateProgram(ctypes.byref(program), self.source.encode(), None, 0, None, None)

        def fetched(name: str) -> bytes:
            size = ctypes.c_size_t()
            getattr(NVRTC, f"nvrtcGet{name}Size")(program, ctypes.byref(size))
            buffer = ctypes.create_string_buffer(size.value)
            getattr(NVRTC, f"nvrtcGet{name}")(program, buffer)
            return buffer.raw

        flags = (ctypes.c_char_p * len(options))(*options)
        status = NVRTC.nvrtcCompileProgram(program, len(options), flags)
        cubin, log = fetched("CUBIN"), fetched("ProgramLog").decode()
        NVRTC.nvrtcDestroyProgram(ctypes.byref(program))
        assert status == 0 and "warning" not in log, log
        return cubin, log


def differs_under_nvcc(kernels: list[Generated], folder: Path) -> bool:
    """Whether nvcc, with the real standard library, would compute any of them otherwise.

    The two may schedule differently, so this compares each kernel's floating-point instructions
    and constants.
    """
    preamble, _, _ = kernels[0].source.rpartition(START)
    bodies = [START + each.source.rpartition(START)[2] for each in kernels]
    text = "".join(body.replace(" generated(", f" k{i}(") for i, body in enumerate(bodies))
    includes = "".join(f"#include <{name}>\n" for name in STANDARD_HEADERS)
    (folder / "all.cu").write_text(includes + preamble + text)
    flags = ["-std=c++20", "--expt-relaxed-constexpr", "--fmad=false", "-arch=sm_90", "-cubin"]
    output_of("nvcc", *flags, folder / "all.cu", "-o", folder / "all.cubin")
    by_nvcc = {each.symbol: each for each in Kernel.all_in(folder / "all.cubin")}
    return any(
        arithmetic_of(each.kernel) != arithmetic_of(by_nvcc[f"k{i}"])
        for i, each in enumerate(kernels)
    )


def arithmetic_of(kernel: Kernel) -> Counter[str]:
    return Counter(
        re.sub(r"[-|]*\b(U?R\d+|c\[.*?\]\[.*?\])\|?(\.reuse)?", "x", instruction)
        for _, instruction in kernel.listing
        if re.match(r"([FD](ADD|MUL|FMA)|MUFU|F2F|FRND)\b", instruction)
    )
