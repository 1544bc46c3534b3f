"""The layers' includes, and the manual's snippets and links."""

import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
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
                self.assertNotIn(
                    folder,
                    [*LAYERS[rank + 1 :], "tests", "reel.h", "audio.h", "distributed", "python"],
                    path,
                )

    def test_kernels_know_no_tensors(self):
        for path, name in includes("kernels"):
            self.assertNotRegex(
                name, r"/(tensor|impl|launch|allocator|storage|copy)\.h|program/", path
            )

    def test_a_kernel_shows_others_only_the_header_that_bears_its_name(self):
        for path, name in [*includes("kernels"), *includes("autograd"), *includes("ops")]:
            match name.split("/"):
                case ["kernels", "support", *inside]:
                    self.assertTrue(path.startswith("kernels/") or len(inside) == 1, path)
                case ["kernels", family, *inside]:
                    if path.startswith("kernels/"):
                        self.assertEqual(path.split("/")[1], family, f"{path} includes {name}")
                    # A scan's cell is moved and summed by the loops of fused programs.
                    shared = name == "kernels/array/fused/cpu_loops.h" and "/scan/" in path
                    if len(inside) == 2 and Path(path).parent != Path(name).parent and not shared:
                        # The slopes serve tensors as well as numbers and vectors.
                        self.assertIn(inside[1], [f"{inside[0]}.h", "slopes-inl.h"], path)

    def test_upper_layers_know_no_back_end(self):
        for path, name in [*includes("autograd"), *includes("ops")]:
            self.assertNotRegex(name, r"^(hwy/|oneapi/|cuda)|\.cuh$", path)

    def test_only_the_platform_folder_knows_compilers_and_systems(self):
        particular = r"__builtin_|\basm\b|_Pragma|#pragma (?!once)|gnu::|<(unistd|fcntl|dlfcn|sys/)"
        for layer in LAYERS:
            for path in (ROOT / layer).rglob("*.*"):
                if path.parent != ROOT / "core/platform":
                    self.assertNotRegex(path.read_text(), particular, path)

    def test_public_headers_and_examples_need_nothing_private(self):
        for folder in [
            "core/include",
            "autograd/include",
            "ops/include",
            "audio/include",
            "distributed/include",
            "examples",
        ]:
            for path, name in includes(folder):
                self.assertNotRegex(name, r"^(core|kernels|autograd|ops|hwy|oneapi)/|^cuda", path)

    def test_every_snippet_stands_in_a_compiled_file(self):
        def squeezed(text):
            return " ".join(text.split())

        sources = [*ROOT.glob("examples/**/*.cpp"), *ROOT.glob("ops/**/*.cpp")]
        sources += [*ROOT.glob("tests/**/*.cpp"), *ROOT.glob("tests/cuda/*.cu")]
        compiled = squeezed(" ".join(path.read_text() for path in sources))
        for page in PAGES:
            for snippet in re.findall(r"```c\+\+\n(.*?)```", page.read_text(), re.DOTALL):
                self.assertTrue(squeezed(snippet) in compiled, f"{page.name}:\n{snippet}")

    def test_links_lead_somewhere(self):
        for page in PAGES:
            for path, heading in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
                target = page.parent / path if path else page
                self.assertTrue(target.exists(), f"{page.name}: {path}")
                if heading:
                    titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                    anchors = [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in titles]
                    self.assertIn(heading, anchors, page.name)


unittest.main()
