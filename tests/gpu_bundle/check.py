#!/usr/bin/env python3
"""Checks reel on this machine's GPU, within 8 minutes. Exits with 0 only if every part passed."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
TOTAL_SECONDS = 465
SANITIZED_TESTS = "Op.HasTheGradientsOfItsReference/{}_cuda"
SANITIZED_OPS = ["add", "sum", "max", "mse_loss", "biquad", "lfilter_*", "sosfilt*", "allpole"]
SANITIZED_OPS += ["envelope", "roll", "running_m*6", "conv1d0_*", "matmul"]


@dataclass
class Part:
    name: str
    command: list[str]
    seconds: int
    settings: dict[str, str] = field(default_factory=dict)


def program(name: str) -> str:
    return str(HERE / "bin" / name)


def sanitizer_part(tool: str) -> Part:
    sanitizer = shutil.which("compute-sanitizer") or "/usr/local/cuda/bin/compute-sanitizer"
    tests = [SANITIZED_TESTS.format(op) for op in SANITIZED_OPS] + ["Optimizers.*/cuda"]
    command = [sanitizer, f"--tool={tool}", "--error-exitcode=1", program("reel_tests")]
    # Without the cache, each tensor has exact bounds.
    return Part(
        tool, [*command, f"--gtest_filter={':'.join(tests)}"], 70, {"REEL_MEMORY_CACHE": "0"}
    )


def benchmark_parts() -> list[Part]:
    ours = program("reel_benchmarks")
    compare = [sys.executable, str(HERE / "compare.py"), ours, "--seconds=0.1"]
    # A peer that gives each row one GPU thread would spend the time limit on the longest rows.
    return [
        Part("benchmarks", [ours, "--benchmark_min_time=0.1"], 45),
        Part("peers", [*compare, "--filter=-lfilter_(long|fir|batch_)"], 110),
    ]


def run(part: Part, log: Path, seconds: float) -> str:
    settings = {"REEL_REQUIRE_GPU": "1", "REEL_DEVICE": "cuda:0", "PYTHONUNBUFFERED": "1"}
    paths = [str(HERE / "lib"), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
    environment = os.environ | settings | part.settings | {"LD_LIBRARY_PATH": ":".join(paths)}
    if seconds < 1:
        return "FAILED: no time was left"
    with log.open("w") as output:
        try:
            status = subprocess.run(
                part.command, stdout=output, stderr=output, env=environment, timeout=seconds
            ).returncode
        except subprocess.TimeoutExpired:
            return f"FAILED: stopped after {seconds:.0f} s"
        except OSError as error:
            return f"FAILED: {error}"
    return "passed" if status == 0 else f"FAILED with status {status}: see {log.name}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, metavar="RESULTS_FOLDER")
    results = parser.parse_args().results
    results.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + TOTAL_SECONDS
    scratch = tempfile.TemporaryDirectory()

    parts = [
        Part("example", [program("fit_eq"), "--out", scratch.name], 30),
        Part("probes", [program("reel_cuda_probes")], 20),
        Part("tests", [program("reel_tests"), "--gtest_filter=*cuda", "--gtest_brief=1"], 120),
        sanitizer_part("memcheck"),
        sanitizer_part("racecheck"),
        *benchmark_parts(),
    ]
    lines = []
    for part in parts:
        log = results / f"{part.name}.log"
        verdict = run(part, log, min(part.seconds, deadline - time.monotonic()))
        if part.name == "example" and "no usable GPU" in log.read_text(errors="replace"):
            lines = [
                "FAILED: there is no GPU here, so nothing was checked",
                log.read_text().strip(),
            ]
            break
        lines.append(f"{part.name}: {verdict}")

    summary = "\n".join(["reel GPU check", *lines]) + "\n"
    (results / "summary.txt").write_text(summary)
    print(summary, end="")
    return int("FAILED" in summary)


if __name__ == "__main__":
    sys.exit(main())
