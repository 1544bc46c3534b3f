#!/usr/bin/env python3
"""Checks reel on this machine's GPU. Exits with 0 only if every part passed."""

import argparse
import importlib.util
import os
import re
import shutil
import signal
import sys
import sysconfig
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from jobs import Job, run_jobs

HERE = Path(__file__).resolve().parent
TOTAL_SECONDS = 540
AT_ONCE = 12
TEST_SHARDS, SANITIZER_SHARDS = 24, 6
MOST_NAMES = 4  # for each shard, since one sticky error fails every test after it
SANITIZED_TESTS = "Op.HasTheGradientsOfItsReference/{}_cuda"
SANITIZED_OPS = ["add", "sum", "max", "mse_loss", "biquad", "lfilter_*", "sosfilt*", "allpole"]
SANITIZED_OPS += ["envelope", "roll", "running_m*6", "conv1d0_*", "matmul"]
WARMED_MODELS = ["wavenet", "amp", "synth", "spectral", "shaper"]
# The filter sees mangled names, in which "reel::" would match nothing.
OUR_KERNELS = ["--kernel-name", "kns=4reel", "--kernel-name", "kne=generated"]


@dataclass
class Part:
    """Jobs that share a log and a verdict."""

    name: str
    jobs: list[Job]
    is_gtest: bool = False


@dataclass
class Stage:
    """Parts that run side by side. Time that a stage leaves goes to the next."""

    share: int
    parts: list[Part]


def program(name: str) -> str:
    return str(HERE / "bin" / name)


def sharded(name: str, command: list[str], count: int, **settings: str) -> Part:
    settings["GTEST_TOTAL_SHARDS"] = str(count)
    jobs = [Job(command, settings | {"GTEST_SHARD_INDEX": str(i)}) for i in range(count)]
    return Part(name, jobs, is_gtest=True)


def sanitized(tool: str, *options: str) -> Part:
    sanitizer = shutil.which("compute-sanitizer") or "/usr/local/cuda/bin/compute-sanitizer"
    tests = [SANITIZED_TESTS.format(op) for op in SANITIZED_OPS] + [
        "Optimizers.*/cuda",
        "LaunchPlans.*",
        "Generated.S*",
    ]
    command = [sanitizer, f"--tool={tool}", "--error-exitcode=1", *options, program("reel_tests")]
    command.append(f"--gtest_filter={':'.join(tests)}")
    # Without the cache, each tensor has exact bounds.
    return sharded(tool, command, SANITIZER_SHARDS, REEL_MEMORY_CACHE="0")


def can_run_python_test() -> bool:
    """It takes PyTorch, and the version of Python that the extension was built for."""
    extension = HERE / "reel" / f"_core{sysconfig.get_config_var('EXT_SUFFIX')}"
    return extension.exists() and importlib.util.find_spec("torch") is not None


def plan() -> list[Stage]:
    probes = Part("probes", [Job([program("reel_cuda_probes")])], is_gtest=True)
    tests = sharded("tests", [program("reel_tests"), "--gtest_filter=*cuda"], TEST_SHARDS)
    ours = program("reel_benchmarks")
    # A peer that gives each row one GPU thread would spend the time limit on the longest rows.
    compare = [sys.executable, str(HERE / "compare.py"), ours, "--seconds=0.1"]
    compare.append("--filter=-lfilter_(long|fir|batch_)")
    from_torch = [Part("torch", [Job([sys.executable, str(HERE / "torch_capture.py")])])]
    # torch.compile takes a minute for a model. It fills its cache here, beside the tests.
    warm_ups = [[*compare[:3], "--seconds=0.001", f"--filter=model_{x}/"] for x in WARMED_MODELS]
    from_torch = [Part("warm-up", [Job(command) for command in warm_ups]), *from_torch]
    return [
        Stage(20, [Part("example", [Job([program("fit_eq")])])]),
        Stage(40, [Part("generated", [Job([ours, "--generated"])])]),
        # These meet cuFFT first, and wait while it compiles its kernels.
        Stage(200, [probes, *(from_torch if can_run_python_test() else []), tests]),
        Stage(90, [sanitized("memcheck"), sanitized("racecheck", *OUR_KERNELS)]),
        # What is timed has the machine to itself.
        Stage(70, [Part("benchmarks", [Job([ours, "--budget-rows", "--benchmark_min_time=0.1"])])]),
        Stage(120, [Part("peers", [Job(compare)])]),
    ]


def shared_environment() -> dict[str, str]:
    from_pip = [Path(folder, "nvidia/cu13/lib").resolve() for folder in sys.path]
    libraries = [str(HERE / "lib"), os.environ.get("LD_LIBRARY_PATH", "")]
    libraries += [str(folder) for folder in from_pip if folder.is_dir()]
    # What one process compiles is kept for the others, and for the next check on this machine.
    cache = Path(tempfile.gettempdir(), f"reel-cuda-cache-{os.getuid()}")
    cache = Path(os.environ.get("CUDA_CACHE_PATH") or cache).resolve()
    cache.mkdir(parents=True, exist_ok=True)
    return os.environ | {
        "REEL_REQUIRE_GPU": "1",
        "REEL_DEVICE": "cuda:0",
        "PYTHONUNBUFFERED": "1",
        "LD_LIBRARY_PATH": ":".join(filter(None, libraries)),
        "CUDA_CACHE_PATH": str(cache),
        "REEL_CUDA_CACHE": str(cache / "reel"),
        "CUDA_CACHE_DISABLE": "0",
        "CUDA_CACHE_MAXSIZE": str(4 << 30),
    }


def tests_marked(mark: str, output: str) -> list[str]:
    """GoogleTest names a failed test twice; this names it once."""
    return list(dict.fromkeys(re.findall(rf"\[ +{mark} +\] ([\w/]+\.[\w/]+)", output)))


def describe_failure(job: Job) -> str:
    failed = tests_marked("FAILED", job.output)
    ended = tests_marked("(?:OK|FAILED|SKIPPED)", job.output)
    text = str(job.problem)
    for name in tests_marked("RUN", job.output)[-1:]:
        if name not in ended:
            text += f" in {name}"
    if failed:
        text += f"; failed: {', '.join(failed[:MOST_NAMES])}"
    if len(failed) > MOST_NAMES:
        text += f" and {len(failed) - MOST_NAMES} more"
    return text


def verdict(part: Part) -> list[str]:
    passed = sum(len(tests_marked("OK", job.output)) for job in part.jobs)
    count = f" ({passed} tests passed)" if part.is_gtest else ""
    problems = [
        (f"  shard {index}: " if len(part.jobs) > 1 else "  ") + describe_failure(job)
        for index, job in enumerate(part.jobs)
        if job.problem
    ]
    if part.is_gtest and not passed and not problems:
        problems = ["  no test ran"]
    outcome = f"FAILED, see {part.name}.log" if problems else "passed"
    return [f"{part.name}: {outcome}{count}", *problems]


def write_log(part: Part, results: Path) -> None:
    sections = [
        f"=== {index}: {' '.join(job.command)}: {job.problem or 'passed'}\n{job.output}\n"
        for index, job in enumerate(part.jobs)
    ]
    (results / f"{part.name}.log").write_text("".join(sections), errors="replace")


def write_summary(lines: list[str], results: Path) -> str:
    summary = "\n".join(["reel GPU check", *lines]) + "\n"
    (results / "summary.txt").write_text(summary, errors="replace")
    return summary


def check(results: Path, seconds: float, scratch: Path) -> list[str]:
    stages, environment = plan(), shared_environment()
    deadline = time.monotonic()
    lines = [] if can_run_python_test() else ["torch: skipped, without PyTorch or for this Python"]
    for index, stage in enumerate(stages):
        # If this program is killed, what it has learned is already written down.
        write_summary([*lines, f"FAILED: the check ended during {stage.parts[0].name}"], results)
        deadline += seconds * stage.share / sum(each.share for each in stages)
        jobs = [job for part in stage.parts for job in part.jobs]
        run_jobs(jobs, AT_ONCE, deadline, environment, scratch / str(index))
        for part in stage.parts:
            write_log(part, results)
            lines += verdict(part)
        if index == 0 and "no usable GPU" in jobs[0].output:
            return ["FAILED: there is no GPU here, so nothing was checked", jobs[0].output.strip()]
    return lines


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, metavar="RESULTS_FOLDER")
    parser.add_argument(
        "--seconds", type=float, default=TOTAL_SECONDS, help="the time limit (%(default)s)"
    )
    arguments = parser.parse_args()
    if not arguments.seconds > 0:
        parser.error("--seconds must be positive")
    arguments.results.mkdir(parents=True, exist_ok=True)
    # An exception, unlike the signal's default action, stops the running jobs too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("check: terminated"))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        lines = check(arguments.results, arguments.seconds, Path(scratch))
    summary = write_summary(lines, arguments.results)
    print(summary, end="")
    return int("FAILED" in summary)


if __name__ == "__main__":
    sys.exit(main())
