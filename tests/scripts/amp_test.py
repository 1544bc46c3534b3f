"""capture_amp and play_amp. Usage: amp_test.py FOLDER"""

import array
import copy
import itertools
import json
import math
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import unittest
import wave
from pathlib import Path
from xml.etree import ElementTree

FOLDER, DATA = Path(sys.argv.pop(1)).resolve(), Path(__file__).resolve().parent / "data"
MODEL, KNOWN = (json.loads((DATA / name).read_text()) for name in ("amp.nam", "amp.json"))
OLDER = json.loads((DATA / "older_amps.json").read_text())


def ratio(got, wanted):
    return sum((a - b) ** 2 for a, b in zip(got, wanted, strict=True)) / sum(b * b for b in wanted)


def overdrive(sound):
    return [-0.3 * math.tanh(8 * x) for x in sound]


def with_stack(**changes):
    model = copy.deepcopy(MODEL)
    model["config"]["layers"][0].update(changes)
    return model


class Amp(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def run_program(self, name, *arguments, status=0):
        command = [FOLDER / name, *arguments]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        self.assertEqual(done.returncode, status, done.stderr)
        return done.stdout + done.stderr

    def write(self, name, samples, channels=1, rate=4000):
        with wave.open(str(self.folder / name), "wb") as file:
            file.setparams((channels, 4, rate, 0, "NONE", ""))
            file.writeframes(array.array("i", [round(x * 2**31) for x in samples]).tobytes())
        return name

    def play(self, model, sound, *options, channels=1, rate=4000):
        (self.folder / "m.nam").write_text(json.dumps(model))
        dry = self.write("in.wav", sound, channels, rate)
        self.assertIn(
            "real-time factor", self.run_program("play_amp", "m.nam", dry, "o.wav", *options)
        )
        return array.array("f", (self.folder / "o.wav").read_bytes().split(b"data", 1)[1][4:])

    def recordings(self, name="wet.wav"):
        generator = random.Random(0)
        dry = [generator.uniform(-0.3, 0.3) for _ in range(2400)]
        return self.write("dry.wav", dry), self.write(name, [0] * 37 + overdrive(dry))

    def test_play_amp_agrees_with_neural_amp_modeler_at_any_block_size(self):
        for block in "1", "64", "100", "4096":
            played = self.play(MODEL, KNOWN["input"], "--block", block)
            self.assertLess(ratio(played, KNOWN["output"]), 1e-12)

    def test_play_amp_agrees_on_older_wavenets_and_on_lstms(self):
        for name, case in OLDER.items():
            played = self.play(case["file"], KNOWN["input"][:60], "--block=7")
            self.assertLess(ratio(played, case["output"]), 1e-10, name)

    def test_play_amp_reads_the_spelling_of_version_5(self):
        for name in "plain", "gated":
            model = copy.deepcopy(OLDER[name]["file"]) | {"version": "0.5.2"}
            model["config"]["layers"] = [
                {
                    key: stack[key]
                    for key in ("input_size", "condition_size", "channels", "dilations")
                }
                | {"kernel_size": 2, "activation": stack["activation"][0]["type"]}
                | {"head_size": stack["head"]["out_channels"], "head_bias": stack["head"]["bias"]}
                | {"gated": name == "gated"}
                for stack in model["config"]["layers"]
            ]
            played = self.play(model, KNOWN["input"][:60])
            self.assertLess(ratio(played, OLDER[name]["output"]), 1e-10)

    def test_play_amp_resamples_on_the_way_in_and_out(self):
        def tone(rate):
            return [0.5 * math.sin(2 * math.pi * 50 * t / rate) for t in range(rate // 4)]

        model = OLDER["plain"]["file"]
        own, other = self.play(model, tone(4000)), self.play(model, tone(6000), rate=6000)
        self.assertEqual(len(other), 1500)
        self.assertLess(ratio(other[150:-150:3], own[100:-100:2]), 1e-5)

    def test_play_amp_takes_the_largest_of_a_container_and_each_channel(self):
        smaller = {"model": {**MODEL, "weights": MODEL["weights"][:9]}}
        container = {
            "architecture": "SlimmableContainer",
            "config": {"submodels": [smaller, {"model": MODEL}, smaller]},
        }
        played = self.play(
            container, [x for each in KNOWN["input"] for x in (0.1, each)], channels=2
        )
        self.assertLess(ratio(played[1::2], KNOWN["output"]), 1e-12)

    def test_play_amp_takes_a_dilated_head_and_settings_for_all_layers(self):
        played = self.play(with_stack(gating_mode="none"), KNOWN["input"])
        self.assertLess(ratio(played, KNOWN["output"]), 1e-12)
        # A head with three zeros between its taps is the same as one dilated by 4.
        spread = with_stack(head={"kernel_size": 61})
        *rest, bias, scale = MODEL["weights"]
        rows = [rest[start:][:16] for start in (-48, -32, -16)]
        taps = [0 if i % 4 else row[i // 4] for row in rows for i in range(61)]
        spread["weights"] = [*rest[:-48], *taps, bias, scale]
        dilated = with_stack(head={"kernel_size": 16, "head_dilation": 4})
        played = [self.play(each, KNOWN["input"]) for each in (dilated, spread)]
        self.assertLess(ratio(*played), 1e-12)

    def test_play_amp_names_what_is_wrong(self):
        cases = {
            'architecture is "ConvNet"': {**MODEL, "architecture": "ConvNet"},
            'activation "Mish" is unknown': with_stack(activation="Mish"),
            'gating_mode "twice" is unknown': with_stack(gating_mode=["twice"] * 3),
            'top level has the unknown field "extra"': {**MODEL, "extra": 1},
            'unknown field "proj_size"': {**OLDER["lstm"]["file"], "config": {"proj_size": 2}},
            "broken: a dilation must be": with_stack(dilations=[1, -1, 10**30]),
            "broken: it has 5 weights": {**MODEL, "weights": [0] * 5},
            "broken: some weights are not finite": {
                **MODEL,
                "weights": [1e99, *MODEL["weights"][1:]],
            },
            'version "9.0.0"': {**MODEL, "version": "9.0.0"},
            'unknown field "skip"': with_stack(skip=True),
            'unknown field "stride"': with_stack(head={"kernel_size": 16, "stride": 2}),
            'unknown field "gain"': with_stack(activation={"type": "LeakyReLU", "gain": 2}),
            'unknown field "slimmable"': with_stack(slimmable={"method": "slice"}),
            "gated and gating_mode disagree": with_stack(gated=True),
            "conv_pre_film/active is not false": with_stack(conv_pre_film=True),
            "an entry for each layer": with_stack(kernel_sizes=[3] * 9),
            "sample_rate must be a number": {**MODEL, "sample_rate": "4000"},
            "not a .nam file": [1, 2],
        }
        texts = {cause: json.dumps(model) for cause, model in cases.items()}
        dry = self.write("in.wav", KNOWN["input"])
        texts |= {"not JSON": json.dumps(MODEL)[:-99], "too deeply": "[" * 200000 + "]" * 200000}
        for cause, text in texts.items():
            (self.folder / "m.nam").write_text(text)
            self.assertIn(cause, self.run_program("play_amp", "m.nam", dry, "o.wav", status=1))
            self.assertFalse((self.folder / "o.wav").exists())

    def test_capture_amp_learns_a_late_inverting_overdrive_that_play_amp_plays(self):
        files = self.recordings("<wet & late>.wav")
        output = self.run_program("capture_amp", *files, "--steps=150", "--batch=1")
        self.assertIn("moved 37 samples earlier", output)
        self.assertLess(float(re.search(r"held-out error-to-signal ratio (\S+)", output)[1]), 0.05)
        self.assertIn(
            files[1],
            "".join(ElementTree.parse(self.folder / "out/report.svg").getroot().itertext()),
        )
        generator = random.Random(1)
        other = [generator.uniform(-0.3, 0.3) for _ in range(500)]
        model = json.loads((self.folder / "out/model.nam").read_text())
        self.assertLess(ratio(self.play(model, other), overdrive(other)), 0.05)

        def level(gain):  # of the true overdrive, for noise as loud as the reference
            sound = overdrive([generator.gauss(0, 0.174 * gain) for _ in range(9000)])
            return math.hypot(*sound) / math.sqrt(len(sound))

        levels = [level(gain / 10) for gain in range(11)]
        self.assertAlmostEqual(
            model["metadata"]["loudness"], 20 * math.log10(levels[-1]), delta=1.5
        )
        self.assertAlmostEqual(
            model["metadata"]["gain"], sum(levels) / levels[-1] / 5.5 - 1, delta=0.15
        )

    def test_an_interrupted_capture_ends_as_an_unbroken_one(self):
        arguments = [*self.recordings(), "--steps=60", "--batch=1"]
        self.run_program("capture_amp", *arguments, "--out=whole")
        with subprocess.Popen(
            [FOLDER / "capture_amp", *arguments],
            cwd=self.folder,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        ) as run:
            while run.poll() is None and not (self.folder / "out/checkpoint.safetensors").exists():
                time.sleep(0.005)
            run.send_signal(signal.SIGINT)
        self.assertIn("resumed after", self.run_program("capture_amp", *arguments))
        models = [(self.folder / name / "model.nam").read_text() for name in ("whole", "out")]
        self.assertEqual(*models)
        refusal = self.run_program("capture_amp", "dry.wav", "dry.wav", status=1)
        self.assertIn("was made for other recordings", refusal)

    def test_capture_amp_resumes_each_stored_checkpoint(self):
        (self.folder / "out").mkdir()
        for version in "0.2", "0.3", "0.3-by-name":
            stored = DATA / f"capture-{version}.safetensors"
            shutil.copy(stored, self.folder / "out/checkpoint.safetensors")
            output = self.run_program("capture_amp", *self.recordings(), "--steps=101", "--batch=1")
            self.assertIn("resumed after 100 steps", output)
            self.assertNotIn("poor", output)

    def test_capture_amp_resumes_on_the_same_test_signal(self):
        first, second = (
            self.run_program("capture_amp", f"--steps={n}", "--batch=1") for n in (1, 2)
        )
        self.assertIn("resumed after 1 steps", second)
        self.assertEqual(
            *[re.findall(r"^(?:delay|.*offset).*", each, re.M) for each in (first, second)]
        )

    def test_capture_amp_never_removes_more_than_the_true_latency(self):
        def smoothed(signal, poles):
            for _ in range(poles):
                signal = list(itertools.accumulate(signal, lambda y, x: 0.6 * y + 0.4 * x))
            return signal

        generator = random.Random(0)
        noise = [generator.uniform(-0.9, 0.9) for _ in range(20000)]
        for dry_poles, wet_poles in itertools.product([0, 4], [1, 4, 8]):
            dry = smoothed(noise, dry_poles)
            wet = smoothed(overdrive(dry), wet_poles)
            files = self.write("dry.wav", dry), self.write("wet.wav", [0] * 67 + wet)
            out = f"--out={dry_poles}-{wet_poles}"
            output = self.run_program("capture_amp", *files, "--steps=1", "--batch=1", out)
            self.assertIn(int(re.search(r"moved (\d+) samples", output)[1]), range(45, 68), output)

    def test_capture_amp_has_a_test_signal(self):
        self.assertIn("wrote model.nam", self.run_program("capture_amp", "--steps=2", "--batch=1"))


unittest.main()
