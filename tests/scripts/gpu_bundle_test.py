"""The logic of the GPU bundle's check, with fake programs. It needs no GPU and proves none."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

SOURCES = Path(__file__).resolve().parents[1] / "gpu_bundle"
PROGRAMS = ["fit_eq", "reel_cuda_probes", "reel_tests", "reel_benchmarks", "compute-sanitizer"]
FAKE = """#!/bin/sh
name=${{0##*/}} shard=$GTEST_SHARD_INDEX
echo "start $name $shard/$GTEST_TOTAL_SHARDS $*" >> "$EVENTS"
echo "paths $CUDA_CACHE_PATH $LD_LIBRARY_PATH" >> "$EVENTS"
echo "[ RUN      ] Suite.Test$shard/cuda"
{action}
echo "[       OK ] Suite.Test$shard/cuda (1 ms)"
echo "end $name" >> "$EVENTS"
"""
# Like a sanitizer, it hangs in a child of its own.
HANG = 'sleep 60 & echo "child $!" >> "$EVENTS"; wait'


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


class GpuBundle(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory())).resolve()
        self.results = self.folder / "results"
        (self.folder / "bin").mkdir()
        (self.folder / "site/nvidia/cu13/lib").mkdir(parents=True)
        (self.folder / "events").touch()
        shutil.copy(SOURCES / "check.py", self.folder / "check")
        shutil.copy(SOURCES / "jobs.py", self.folder)
        (self.folder / "compare.py").write_text("import os; os.execlp('peers', 'peers')")
        for name in [*PROGRAMS, "peers"]:
            self.fake(name, "")

    def fake(self, name, action):
        path = self.folder / "bin" / name
        path.write_text(FAKE.format(action=action))
        path.chmod(0o755)

    def start(self, *options):
        environment = {
            "PATH": f"{self.folder / 'bin'}:{os.environ['PATH']}",
            "PYTHONPATH": str(self.folder / "site"),
            "TMPDIR": str(self.folder),
            "EVENTS": str(self.folder / "events"),
        }
        command = [sys.executable, self.folder / "check", self.results, *options]
        return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)

    def check(self, *options, status):
        process = self.start(*options)
        summary = process.communicate(timeout=50)[0]
        self.assertEqual(process.returncode, status, summary)
        self.assertEqual(summary, (self.results / "summary.txt").read_text())
        self.assertLessEqual(len(list(self.results.rglob("*"))), 9)
        return summary

    def events(self, start):
        lines = (self.folder / "events").read_text().splitlines()
        return [line for line in lines if line.startswith(start)]

    def assert_children_ended(self):
        children = [event.split()[1] for event in self.events("child")]
        self.assertTrue(children)
        deadline = time.monotonic() + 5
        while any(map(is_running, children)):
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.01)

    def test_runs_shards_together_and_benchmarks_alone(self):
        self.fake("reel_tests", "sleep 0.2")
        self.fake("reel_benchmarks", "sleep 0.1")
        self.assertIn("tests: passed (24 tests passed)", self.check(status=0))
        self.assertEqual(len(self.events("start reel_benchmarks / --generated")), 1)
        shards = [event.split()[2] for event in self.events("start reel_tests")]
        self.assertCountEqual(shards, [f"{index}/24" for index in range(24)])
        order = [" ".join(event.split()[:2]) for event in self.events(("start", "end"))]
        self.assertGreater(order[: order.index("end reel_tests")].count("start reel_tests"), 1)
        self.assertEqual(
            order[-4:], ["start reel_benchmarks", "end reel_benchmarks", "start peers", "end peers"]
        )

        (paths,) = set(self.events("paths"))
        _, cache, libraries = paths.split()
        self.assertTrue(Path(cache).is_dir())
        self.assertEqual(libraries, f"{self.folder}/lib:{self.folder}/site/nvidia/cu13/lib")
        sanitizers = self.events("start compute-sanitizer")
        self.assertEqual(len(sanitizers), 12)
        for event in sanitizers:
            self.assertEqual("--kernel-name kns=4reel" in event, "racecheck" in event)

    def test_a_failure_crash_or_hang_loses_only_its_shard(self):
        self.fake(
            "reel_tests",
            f"""case $shard in
              1) echo '[  FAILED  ] Suite.Test1/cuda, where GetParam() = "cuda" (1 ms)'; exit 1;;
              2) kill -KILL $$;;
              3) {HANG};;
            esac""",
        )
        summary = self.check("--seconds=5", status=1)
        self.assertIn("tests: FAILED, see tests.log (21 tests passed)", summary)
        self.assertIn("shard 1: status 1; failed: Suite.Test1/cuda\n", summary)
        self.assertIn("shard 2: status -9 in Suite.Test2/cuda\n", summary)
        self.assertRegex(summary, r"shard 3: stopped after \d s in Suite.Test3/cuda\n")
        self.assertIn("peers: passed", summary)
        self.assert_children_ended()

    def test_ends_in_time_when_everything_hangs(self):
        for name in [*PROGRAMS, "peers"]:
            self.fake(name, HANG)
        start = time.monotonic()
        summary = self.check("--seconds=1", status=1)
        self.assertLess(time.monotonic() - start, 10)
        self.assertEqual(summary.count("FAILED"), 8)
        self.assertIn("shard 23: no time was left", summary)
        self.assert_children_ended()

    def test_leaves_a_summary_when_it_is_terminated(self):
        self.fake("reel_benchmarks", f'[ "$1" = --generated ] || {{ {HANG}; }}')
        with self.start() as process:
            while not self.events("child") and process.poll() is None:
                time.sleep(0.05)
            time.sleep(0.1)
            process.terminate()
        summary = (self.results / "summary.txt").read_text()
        self.assertIn("racecheck: passed", summary)
        self.assertIn("FAILED: the check ended during benchmarks", summary)
        self.assert_children_ended()

    def test_reports_a_missing_program_an_empty_suite_and_a_flood(self):
        (self.folder / "bin/reel_benchmarks").unlink()
        self.fake("reel_tests", "exit 0")
        self.fake("reel_cuda_probes", "yes | head -c 3000000; echo last words; exit 1")
        summary = self.check(status=1)
        self.assertRegex(summary, "No such file.*reel_benchmarks")
        self.assertIn("no test ran", summary)
        log = (self.results / "probes.log").read_text()
        self.assertLess(len(log), 500_000)
        self.assertIn("last words", log)

    def test_stops_at_once_without_a_gpu(self):
        self.fake("fit_eq", "echo 'error: no usable GPU at cuda:0'; exit 1")
        self.assertIn("there is no GPU here", self.check(status=1))
        self.assertEqual(len(self.events("start")), 1)


unittest.main()
