"""Each example's result, in its quick mode. Usage: examples_test.py FOLDER"""

import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

FOLDER = Path(sys.argv.pop(1))


def run(name, *arguments):
    return subprocess.check_output([FOLDER / name, *arguments], text=True)


def numbers(output, start):
    line = next(line for line in output.splitlines() if line.startswith(start))
    return [float(text) for text in re.findall(r"(?<= )-?\d[\d.e+-]*", line)]


class Examples(unittest.TestCase):
    def test_recipes(self):
        expected = {
            "graphed_lfilter": ["y [2, 3, 3.5, 3.75]", "dx [1.875, 1.75, 1.5, 1]"],
            "feedback": ["[1, 2, 3, 5, 8, 13, 21, 34]", "from 1 graph"],
            "running_average": ["[0.005, 0.009975, 0.0149251]", "[1, 1.5, 2]"],
            "circular_convolution": ["equals a roll"],
            "batch_roll": ["[[0, 1, 2, 3],\n [3, 0, 1, 2],\n [1, 2, 3, 0]]"],
        }
        for name, parts in expected.items():
            output = run(name)
            for part in parts:
                self.assertIn(part, output)

    def test_train_filter(self):
        self.assertLess(numbers(run("train_filter"), "loss")[0], 1e-6)

    def test_fit_compressor_is_within_two_percent(self):
        output = run("fit_compressor", "--quick")
        pairs = list(zip(numbers(output, "found"), numbers(output, "hidden"), strict=True))
        self.assertEqual(len(pairs), 5)
        for found, hidden in pairs:
            self.assertAlmostEqual(found / hidden, 1, delta=0.02, msg=output)

    def test_identify_system_reaches_the_noise_and_resumes_exactly(self):
        with tempfile.TemporaryDirectory() as name:
            whole, broken = Path(name, "whole"), Path(name, "broken")
            output = run("identify_system", "--quick", "--checkpoint", whole)
            self.assertLess(numbers(output, "held-out")[0], 1.1 * numbers(output, "noise")[0])
            run("identify_system", "--quick", "--checkpoint", broken, "--stop-at", "1234")
            output = run("identify_system", "--quick", "--checkpoint", broken)
            self.assertIn("resumed after 1234 steps", output)
            self.assertEqual(broken.read_bytes(), whole.read_bytes())

    def test_denoise_gains_five_decibels_and_streams(self):
        output = run("denoise", "--quick")
        self.assertGreater(numbers(output, "held-out")[2], 5)
        self.assertLess(numbers(output, "streaming")[0], 1e-6)

    def test_a_missing_file_is_named(self):
        for name in ["fit_compressor", "identify_system", "denoise"]:
            result = subprocess.run([FOLDER / name, "gone", "gone"], capture_output=True, text=True)
            self.assertEqual(result.returncode, 1)
            self.assertIn("gone", result.stderr)


unittest.main()
