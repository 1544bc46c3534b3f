#!/usr/bin/env python3
"""Given Zig and a compile_commands.json, reads each source as for macOS or Windows."""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

zig, commands = sys.argv[1:]


def compiler_for(target: str) -> list[str]:
    """Zig's Clang with that system's headers, since zig c++ cannot just check a source."""
    probe = [zig, "c++", "-target", target, "-v", "-E", "-x", "c++", os.devnull]
    said = subprocess.run(probe, capture_output=True, text=True, check=True).stderr
    flags = re.findall(r" (-isystem|-D) (\S+)", said)
    triple = re.findall(r" -triple (\S+)", said)[0]
    compiler = [zig, "clang", f"--target={triple}", "-nostdinc", *["".join(each) for each in flags]]
    # Nearly every source includes this header, and reading it is half of the time.
    headers = Path(__file__).parents[2] / "core/include"
    parsed = str(Path(commands).with_name(f"{target}.pch"))
    source = ["-std=c++20", f"-I{headers}", "-xc++-header", str(headers / "reel/core/tensor.h")]
    subprocess.run([*compiler, *source, "-fpch-instantiate-templates", "-o", parsed], check=True)
    return [*compiler, "-include-pch", parsed]


def errors_in(job: tuple[list[str], dict[str, str]]) -> str:
    compiler, entry = job
    words = shlex.split(entry["command"])
    flags = [each for each in words if each.startswith(("-I", "-D", "-W", "-std"))]
    # The libraries' headers are the same on every system.
    flags += ["-idirafter", "/usr/include", "-Werror", "-fsyntax-only"]
    done = subprocess.run([*compiler, *flags, entry["file"]], capture_output=True, text=True)
    return f"{compiler[2]}, {entry['file']}:\n{done.stderr}" if done.returncode else ""


macos, windows = compiler_for("aarch64-macos.14.0"), compiler_for("x86_64-windows-gnu")
entries = json.loads(Path(commands).read_text())
# Both have libc++ and the same int64_t, so to save time only the core is read by both.
jobs = [(macos, each) for each in entries if re.search("/reel_(core|kernels)", each["command"])]
jobs += [(windows, each) for each in entries if "/reel_kernels" not in each["command"]]
with ThreadPoolExecutor(os.cpu_count()) as pool:
    errors = "".join(pool.map(errors_in, jobs))
print(errors or f"ports: {len(entries)} sources pass")
sys.exit(bool(errors))
