"""The LV2 plug-in, in lilv's host and in a bare one. Usage: plugin_test.py FOLDER"""

import _ctypes
import array
import ctypes
import json
import math
import os
import random
import subprocess
import sys
import tempfile
import unittest
import wave
from pathlib import Path

FOLDER = Path(sys.argv.pop(1)).resolve()
FITTED = {"drive": 3.0, "cutoff": 0.2, "resonance": 2.5, "sample_rate": 16000.0}
SOUND = [round(random.Random(t).uniform(-0.3, 0.3) * 2**31) / 2**31 for t in range(2000)]


def ladder(drive, cutoff, resonance, **_):
    stages, output = [0] * 4, []
    for x in SOUND:
        below = drive * x - resonance * stages[3]
        for i, stage in enumerate(stages):
            below = stages[i] = stage + cutoff * (math.tanh(below) - math.tanh(stage))
        output.append(below)
    return output


def write_model(path, values):
    entries = {
        name: {"dtype": "F64", "shape": [], "data_offsets": [8 * i, 8 * i + 8]}
        for i, name in enumerate(values)
    }
    header = json.dumps(entries).encode()
    data = array.array("d", values.values()).tobytes()
    path.write_bytes(len(header).to_bytes(8, "little") + header + data)


def function(result, *arguments):
    return ctypes.CFUNCTYPE(result, ctypes.c_void_p, *arguments)


class Descriptor(ctypes.Structure):
    _fields_ = [
        ("uri", ctypes.c_char_p),
        ("make", function(ctypes.c_void_p, ctypes.c_double, ctypes.c_char_p, ctypes.c_void_p)),
        ("connect", function(None, ctypes.c_uint32, ctypes.c_void_p)),
        ("activate", function(None)),
        ("run", function(None, ctypes.c_uint32)),
        ("deactivate", function(None)),
        ("cleanup", function(None)),
    ]


class Plugin(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(suffix=" a#b")))
        self.bundle = self.folder / "out/reel-ladder.lv2"
        write_model(self.folder / "model", FITTED)
        self.assertEqual(self.make_bundle().returncode, 0)

    def make_bundle(self):
        command = [FOLDER / "ladder_plugin", "--model", "model", "--out", "out"]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True)

    def apply(self, rate, *controls):
        with wave.open(str(self.folder / "in.wav"), "wb") as file:
            file.setparams((1, 4, rate, 0, "NONE", ""))
            file.writeframes(array.array("i", [round(x * 2**31) for x in SOUND]).tobytes())
        command = ["lv2apply", "-i", "in.wav", "-o", "out.wav", *controls, "urn:reel:ladder"]
        environment = os.environ | {"LV2_PATH": str(self.bundle.parent)}
        return subprocess.run(
            command, cwd=self.folder, env=environment, capture_output=True, text=True
        )

    def expect(self, wanted, rate, *controls):
        done = self.apply(rate, *controls)
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        with wave.open(str(self.folder / "out.wav")) as file:
            played = [x / 2**31 for x in array.array("i", file.readframes(len(SOUND)))]
        self.assertLess(math.dist(played, wanted), 1e-5 * math.hypot(*wanted))

    def test_its_defaults_play_the_model_and_keep_the_cutoff_in_hertz(self):
        self.expect(ladder(**FITTED), 16000)
        self.expect(ladder(**FITTED | {"cutoff": 1 - math.sqrt(0.8)}), 32000)

    def test_its_controls_hold_from_the_first_sample(self):
        controls = ["-c", "drive", "1", "-c", "cutoff", "900", "-c", "resonance", "0.5"]
        self.expect(ladder(1, -math.expm1(-2 * math.pi * 900 / 16000), 0.5), 16000, *controls)

    def test_a_missing_or_damaged_model_is_named(self):
        model = self.bundle / "ladder.safetensors"
        for spoil in (
            lambda: model.write_bytes(model.read_bytes()[:-3]),
            lambda: write_model(model, FITTED | {"cutoff": math.nan}),
            model.unlink,
        ):
            spoil()
            done = self.apply(16000)
            self.assertNotEqual(done.returncode, 0)
            self.assertRegex(done.stderr, "reel-ladder: .*ladder.safetensors")
        write_model(self.folder / "model", {"drive": 1.0})
        self.assertIn("is not a model from fit_ladder", self.make_bundle().stderr)

    def test_it_exports_one_symbol_starts_no_thread_glides_and_unloads(self):
        binary = self.bundle / "ladder.so"
        symbols = subprocess.check_output(["nm", "-D", "--defined-only", binary], text=True)
        self.assertEqual([line.split()[-1] for line in symbols.splitlines()], ["lv2_descriptor"])

        threads = len(os.listdir("/proc/self/task"))
        library = ctypes.CDLL(binary)
        library.lv2_descriptor.restype = ctypes.POINTER(Descriptor)
        plugin = library.lv2_descriptor(0).contents
        handle = plugin.make(None, 16000, bytes(self.bundle), None)
        signal, played = (ctypes.c_float * 800)(*[0.01] * 800), (ctypes.c_float * 800)()
        knobs = [ctypes.c_float(value) for value in (1, 1e6, 0)]
        for port, data in enumerate([signal, played, *knobs]):
            plugin.connect(handle, port, ctypes.addressof(data))
        plugin.activate(handle)
        plugin.run(handle, 800)
        knobs[0].value = 2
        plugin.run(handle, 800)
        for frame, level in (0, 0.01), (79, 0.02 - 0.01 / math.e), (799, 0.02):
            self.assertAlmostEqual(played[frame], level, delta=2e-4)
        self.assertEqual(len(os.listdir("/proc/self/task")), threads)
        plugin.cleanup(handle)
        _ctypes.dlclose(library._handle)
        self.assertNotIn("ladder.so", Path("/proc/self/maps").read_text())


unittest.main()
