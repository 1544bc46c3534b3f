"""Runs fit_eq as a user would. Usage: fit_eq_test.py PROGRAM"""

import array
import ast
import math
import os
import random
import re
import subprocess
import sys
import tempfile
import unittest
import wave
from pathlib import Path
from xml.etree import ElementTree

PROGRAM = sys.argv.pop(1)


def sosfilt(sections, signal):
    for b0, b1, b2, a0, a1, a2 in sections:
        first = second = 0.0
        output = []
        for x in signal:
            y = (b0 * x + first) / a0
            first, second = b1 * x - a1 * y + second, b2 * x - a2 * y
            output.append(y)
        signal = output
    return signal


def peak(omega, q, gain_db):
    gain, alpha, cos = 10 ** (gain_db / 40), math.sin(omega) / (2 * q), math.cos(omega)
    return (
        1 + alpha * gain,
        -2 * cos,
        1 - alpha * gain,
        1 + alpha / gain,
        -2 * cos,
        1 - alpha / gain,
    )


def noise(count, seed=0):
    generator = random.Random(seed)
    return [generator.uniform(-0.1, 0.1) for _ in range(count)]


class FitEq(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def wav(self, name, channels, rate=16000):
        samples = [round(x * 2**31) for frame in zip(*channels, strict=True) for x in frame]
        with wave.open(str(self.folder / name), "wb") as file:
            file.setparams((len(channels), 4, rate, 0, "NONE", ""))
            file.writeframes(array.array("i", samples).tobytes())
        return name

    def fit(self, *arguments, status=0):
        done = subprocess.run(
            [PROGRAM, *arguments],
            cwd=self.folder,
            env=os.environ | {"REEL_DEVICE": "cpu"},
            capture_output=True,
            text=True,
            errors="replace",
        )
        self.assertEqual(done.returncode, status, done.stderr)
        return done.stdout + done.stderr

    def sections(self):
        data = (self.folder / "out/sos.npy").read_bytes()
        header = ast.literal_eval(data[10:128].decode())
        self.assertEqual((header["descr"], header["shape"]), ("<f8", (6, 6)))
        values = array.array("d", data[128:])
        return [values[i : i + 6] for i in range(0, len(values), 6)]

    def test_learns_a_stereo_equaliser(self):
        hidden = [peak(0.3, 1.5, -6), peak(1.4, 2, 5), (0.5, 0, 0, 1, 0, 0)]
        dry = [noise(2000, 1), noise(2000, 2)]
        wet = [sosfilt(hidden, channel) for channel in dry]
        output = self.fit(self.wav("<dry> & é.wav", dry), self.wav("wet.wav", wet), "--steps=1000")

        fitted = sosfilt(self.sections(), dry[1])
        error = sum((a - b) ** 2 for a, b in zip(fitted, wet[1], strict=True))
        self.assertLess(error / sum(x * x for x in wet[1]), 1e-4)
        self.assertLessEqual(int(re.search(r"(\d+) commands", output)[1]), 40)
        arena, live = map(int, re.search(r"(\d+) bytes of arena for (\d+) live", output).groups())
        self.assertLessEqual(arena, 1.25 * live)
        self.assertIn("device: cpu", output)
        out = self.folder / "out"
        self.assertEqual(len((out / "loss.csv").read_text().splitlines()), 1001)
        self.assertIn(
            "<dry> & é.wav", "".join(ElementTree.parse(out / "report.svg").getroot().itertext())
        )
        written = array.array("f", (out / "fitted.wav").read_bytes()[-16000:])
        self.assertLess(max(abs(a - b) for a, b in zip(written[1::2], fitted, strict=True)), 1e-6)

    def test_makes_its_own_signal(self):
        output = self.fit("--seconds=0.2", "--steps=1000")
        self.assertLess(float(re.search(r"ratio: (\S+) dB", output)[1]), -40)

    def test_trains_on_an_excerpt_of_a_long_recording(self):
        output = self.fit("--seconds=8", "--steps=30")
        self.assertLess(float(re.search(r"ratio: (\S+) dB", output)[1]), -15)

    def test_warns_of_unequal_lengths(self):
        files = self.wav("a.wav", [noise(500)]), self.wav("b.wav", [noise(400)])
        self.assertIn("warning: the lengths differ", self.fit(*files, "--steps=1"))

    def test_names_what_is_wrong_with_a_file(self):
        good = self.wav("good.wav", [noise(500)])
        whole = (self.folder / good).read_bytes()
        for name, data in {"cut.wav": whole[:999], "head.wav": whole[:20], "0.wav": b""}.items():
            (self.folder / name).write_bytes(data)
        for name, cause in {
            "absent.wav": "no such file",
            "0.wav": "empty",
            self.wav("no-frames.wav", [[]]): "empty",
            "cut.wav": "truncated",
            "head.wav": "truncated",
            self.wav("quiet.wav", [[0] * 500]): "silent",
            self.wav("slow.wav", [noise(500)], 8000): "sample rates differ",
            self.wav("wide.wav", [noise(500)] * 2): "channel counts differ",
        }.items():
            for files in (good, name), (name, good):
                with self.subTest(files):
                    message = self.fit(*files, status=1)
                    self.assertIn(cause, message)
                    self.assertIn(name, message)
        self.assertFalse((self.folder / "out").exists())


unittest.main()
