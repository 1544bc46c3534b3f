"""The layers' includes, and the README's program. Usage: source_tree_test.py TRAIN_FILTER"""

import re
import subprocess
import sys
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TRAIN_FILTER = sys.argv.pop(1)
LAYERS = ["core", "kernels", "autograd", "ops"]


def includes(folder):
    for path in (ROOT / folder).rglob("*"):
        if path.suffix in {".h", ".cpp", ".cu", ".cuh"}:
            for name in re.findall(r'^#include [<"](.+?)[>"]', path.read_text(), re.MULTILINE):
                yield path.relative_to(ROOT).as_posix(), name


class SourceTree(unittest.TestCase):
    def test_includes_point_one_way(self):
        for rank, layer in enumerate(LAYERS):
            for path, name in includes(layer):
                folder = name.removeprefix("reel/").split("/")[0]
                self.assertNotIn(folder, [*LAYERS[rank + 1 :], "tests", "reel.h"], path)

    def test_kernels_know_no_tensors(self):
        for path, name in includes("kernels"):
            self.assertNotRegex(name, r"core/(tensor|view|launch|allocator|copy)\.h", path)

    def test_upper_layers_know_no_back_end(self):
        for path, name in [*includes("autograd"), *includes("ops")]:
            self.assertNotRegex(name, r"^(hwy/|oneapi/|cuda)|\.cuh$", path)

    def test_public_headers_and_examples_need_nothing_private(self):
        for folder in ["core/include", "autograd/include", "ops/include", "examples"]:
            for path, name in includes(folder):
                self.assertNotRegex(name, r"^(core|kernels|autograd|ops|hwy|oneapi)/|^cuda", path)

    def test_the_readme_shows_a_program_that_trains(self):
        shown = re.search(r"```c\+\+\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
        self.assertEqual(shown, (ROOT / "examples/train_filter.cpp").read_text())
        self.assertLess(float(subprocess.check_output([TRAIN_FILTER]).split()[1]), 1e-6)


unittest.main()
