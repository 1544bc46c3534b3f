"""Each example's result, in its quick mode. Usage: examples_test.py FOLDER"""

import array
import importlib.util
import json
import math
import random
import re
import shlex
import subprocess
import sys
import tempfile
import unittest
import wave
from pathlib import Path

FOLDER = Path(sys.argv.pop(1))


def run(name, *arguments):
    return subprocess.check_output([FOLDER / name, *arguments], text=True)


def numbers(output, start):
    line = next(line for line in output.splitlines() if line.startswith(start))
    return [float(text) for text in re.findall(r"(?<= )-?\d[\d.e+-]*", line)]


def write_wav(path, signal):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 4, 4000, 0, "NONE", ""))
        file.writeframes(array.array("i", [round(x * 2**31) for x in signal]).tobytes())
    return path


def write_npy(path, values):
    header = f"{{'descr': '<f8', 'fortran_order': False, 'shape': ({len(values)},)}}".ljust(117)
    path.write_bytes(
        b"\x93NUMPY\1\0v\0" + f"{header}\n".encode() + array.array("d", values).tobytes()
    )
    return path


def read_safetensors(path):
    whole = path.read_bytes()
    start = 8 + int.from_bytes(whole[:8], "little")
    return json.loads(whole[8:start]), whole[start:]


def remove_tensor(path, name):
    """Rewrites a safetensors file without one of its tensors."""
    (entries, stored), data = read_safetensors(path), b""
    del entries[name]
    for entry in entries.values():
        if "data_offsets" in entry:
            first, last = entry["data_offsets"]
            entry["data_offsets"] = [len(data), len(data) + last - first]
            data += stored[first:last]
    header = json.dumps(entries).encode()
    path.write_bytes(len(header).to_bytes(8, "little") + header + data)


def compress(signal, threshold_db, ratio, attack_ms, release_ms, makeup_db):
    attack, release = math.exp(-1 / (4 * attack_ms)), math.exp(-1 / (4 * release_ms))
    level, output = 0, []
    for x in signal:
        decay = attack if abs(x) > level else release
        level = decay * level + (1 - decay) * abs(x)
        over = max(0, 20 * math.log10(level + 1e-5) - threshold_db)
        output.append(x * 10 ** ((makeup_db - over * (1 - 1 / ratio)) / 20))
    return output


def ladder(signal, drive, cutoff, resonance):
    stages, output = [0] * 4, []
    for x in signal:
        below = drive * x - resonance * stages[3]
        for i, stage in enumerate(stages):
            below = stages[i] = stage + cutoff * (math.tanh(below) - math.tanh(stage))
        output.append(below)
    return output


class Examples(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def identify(self, *arguments, status=0):
        command = [FOLDER.resolve() / "identify_system", "--steps=20", *arguments]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        self.assertEqual(done.returncode, status, done.stderr)
        return done.stdout + done.stderr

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

    def test_tour(self):
        printed = run("tour")
        self.assertLess(numbers(printed, "loss")[0], 1e-6)
        self.assertAlmostEqual(numbers(printed, "first sample")[0], 0.2913, 3)  # tanh(0.3)

    def test_fit_flanger_is_within_one_percent(self):
        output = run("fit_flanger")
        pairs = list(zip(numbers(output, "found"), numbers(output, "hidden"), strict=True))
        self.assertEqual(len(pairs), 5)
        for found, hidden in pairs:
            self.assertAlmostEqual(found / hidden, 1, delta=0.01, msg=output)

    def test_fit_flanger_finds_another_flanger_in_a_late_recording(self):
        generator, line, wet = random.Random(0), [0] * 99, [0] * 57
        dry = [generator.gauss(0, 0.05) for _ in range(20000)]
        for t, x in enumerate(dry):
            part, whole = math.modf(12 + 8 * (1 + math.sin(2 * math.pi * 0.45 * t / 4000)))
            echo = (1 - part) * line[-int(whole)] + part * line[-int(whole) - 1]
            line.append(x - 0.4 * echo)
            wet.append(0.7 * x + 0.35 * echo)
        files = write_wav(self.folder / "dry.wav", dry), write_wav(self.folder / "wet.wav", wet)
        output = run("fit_flanger", *files)
        for found, hidden in zip(numbers(output, "found"), [0.45, 4, -0.4, 3, 0.5], strict=True):
            self.assertAlmostEqual(found / hidden, 1, delta=0.02, msg=output)

    def test_fit_compressor_is_within_two_percent(self):
        output = run("fit_compressor", "--quick")
        pairs = list(zip(numbers(output, "found"), numbers(output, "hidden"), strict=True))
        self.assertEqual(len(pairs), 5)
        for found, hidden in pairs:
            self.assertAlmostEqual(found / hidden, 1, delta=0.02, msg=output)

    def test_fit_compressor_undoes_delay_polarity_and_offsets(self):
        hidden, generator = [-26, 4, 6, 90, 5], random.Random(0)
        levels = [0.01, 0.3, 0.02, 0.1, 0.001, 0.4, 0.05, 0.2, 0.005, 0.15, 0.03, 0.3]
        sound = [generator.uniform(-level, level) for level in levels for _ in range(500)]
        dry = [x + 0.02 for x in sound]
        # The dry recording's offset came from the recorder, or went through the compressor.
        for delay, heard in (137, sound), (-300, dry):
            with self.subTest(delay):
                wet = [0.05 - x for x in compress(heard, *hidden)]
                wet = [0] * delay + wet if delay > 0 else wet[-delay:]
                files = write_wav(self.folder / "dry", dry), write_wav(self.folder / "wet", wet)
                output = run("fit_compressor", "--quick", *files)
                self.assertEqual(numbers(output, "delay")[0], delay)
                self.assertIn("polarity: reversed", output)
                for found, wanted in zip(numbers(output, "found"), hidden, strict=True):
                    self.assertAlmostEqual(found / wanted, 1, delta=0.02, msg=output)

    def test_fit_ladder_is_within_a_thousandth(self):
        output = run("fit_ladder", "--out", self.folder)
        for found, hidden in zip(numbers(output, "found"), numbers(output, "hidden"), strict=True):
            self.assertAlmostEqual(found / hidden, 1, delta=0.001, msg=output)

    def test_fit_ladder_finds_a_dark_filter_in_a_late_reversed_recording(self):
        hidden, generator = {"drive": 5, "cutoff": 0.04, "resonance": 3.1}, random.Random(0)
        dry = [generator.uniform(-0.3, 0.3) for _ in range(6000)]
        wet = [0] * 83 + [-x for x in ladder(dry, **hidden)]
        files = write_wav(self.folder / "dry", dry), write_wav(self.folder / "wet", wet)
        output = run("fit_ladder", *files, "--out", self.folder)
        self.assertEqual(numbers(output, "delay")[0], 83)
        self.assertIn("polarity: reversed", output)
        self.assertLess(numbers(output, "error")[0], 1e-8)
        entries, data = read_safetensors(self.folder / "ladder.safetensors")
        for name, wanted in hidden.items():
            [found] = array.array("d", data[slice(*entries[name]["data_offsets"])])
            self.assertAlmostEqual(found / wanted, 1, delta=1e-3)
        fitted = array.array("f", (self.folder / "fitted.wav").read_bytes()[-4 * len(wet) :])
        self.assertLess(math.dist(fitted, wet), 1e-3 * math.hypot(*wet))

    def test_identify_system_resumes_only_its_own_run(self):
        values = [math.sin(t * t) for t in range(100)]
        write_npy(self.folder / "x", values)
        write_npy(self.folder / "y", values[::-1])
        write_npy(self.folder / "z", [*values[:0:-1], 0.5])
        checkpoint, option = self.folder / "run", "--checkpoint=run"
        self.identify("x", "y", option, "--stop-at=10")
        saved = checkpoint.read_bytes()
        for files in ["x", "z"], ["y", "x"], []:
            self.assertIn("made for other data", self.identify(*files, option, status=1))
        self.assertIn("--order 3, not 4", self.identify("x", "y", option, "--order=4", status=1))
        self.assertEqual(checkpoint.read_bytes(), saved)
        self.assertNotIn("note", self.identify("x", "y", option))
        finished = checkpoint.read_bytes()

        checkpoint.write_bytes(saved)
        remove_tensor(checkpoint, "extra.fingerprint")
        output = self.identify("x", "y", option)
        self.assertIn("resumed after 10 steps", output)
        self.assertIn("its data cannot be checked", output)
        self.assertEqual(checkpoint.read_bytes(), finished)

        remove_tensor(checkpoint, "extra.steps")
        self.assertIn("is not a checkpoint", self.identify("x", "y", option, status=1))

    def test_identify_system_resumes_a_checkpoint_of_version_2(self):
        stored = Path(__file__).parent / "data/identify-0.2.safetensors"
        (self.folder / "run").write_bytes(stored.read_bytes())
        output = self.identify("--quick", "--checkpoint=run")
        self.assertIn("resumed after 2900 steps", output)
        self.assertLess(numbers(output, "held-out")[0], 1.1 * numbers(output, "noise")[0])

    def test_identify_system_gives_a_linear_fit_with_standard_errors(self):
        generator, outputs = random.Random(0), [0.0]
        inputs = [generator.gauss(0, 1) for _ in range(5000)]
        for t in range(1, 5000):
            outputs.append(0.5 * outputs[-1] + (2 * inputs[t - 2] if t >= 2 else 0))
        write_npy(self.folder / "x", inputs)
        write_npy(self.folder / "y", [y + generator.gauss(7, 0.1) for y in outputs])
        output = self.identify("x", "y", "--order=1", "--delay=2")
        self.assertIn("fit, converged", output)
        self.assertNotIn("correlate", output)
        for name, wanted in ("b0", 2), ("b1", 0), ("a1", -0.5):
            value, error = numbers(output, f"  {name}")
            self.assertLess(abs(value - wanted), 3 * error)
        self.assertAlmostEqual(numbers(output, "  b0")[1], 0.1 / math.sqrt(4000), delta=1e-4)
        self.assertIn("too few samples", self.identify("x", "y", "--delay=5000"))

    def test_identify_system_says_how_to_convert_csv(self):
        rows = "".join(f"{math.sin(t)}, {math.cos(t)}\n" for t in range(50))
        for header in "", "rate,CO2\n":
            (self.folder / "it's.csv").write_text(header + rows)
            command = shlex.split(self.identify("it's.csv", status=1).splitlines()[-1])
            self.assertEqual(command[:2] + command[3:], ["python3", "-c", "it's.csv"])
            self.assertIn(f"delimiter=',', skiprows={int(bool(header))}", command[2])
            if importlib.util.find_spec("numpy"):
                subprocess.check_call([sys.executable, *command[1:]], cwd=self.folder)
                self.assertIn("held-out", self.identify("input.npy", "output.npy"))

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

    def test_denoise_ends_after_a_kill_as_an_unbroken_run_does(self):
        whole, broken = self.folder / "whole", self.folder / "broken"
        run("denoise", "--steps=150", "--checkpoint", whole)
        command = [FOLDER / "denoise", "--steps=150", "--checkpoint", broken]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as killed:
            self.assertIn("validation", killed.stdout.readline())
            killed.kill()
        self.assertIn("resumed after", subprocess.check_output(command, text=True))
        self.assertEqual(broken.read_bytes(), whole.read_bytes())

    def test_a_missing_file_is_named(self):
        for name in ["fit_compressor", "fit_ladder", "identify_system", "denoise"]:
            result = subprocess.run([FOLDER / name, "gone", "gone"], capture_output=True, text=True)
            self.assertEqual(result.returncode, 1)
            self.assertIn("gone", result.stderr)


unittest.main()
