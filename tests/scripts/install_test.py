"""Installs reel, moves it, and trains in a project that finds it. Usage: ... CMAKE BUILD"""

import subprocess
import sys
import tempfile
from pathlib import Path

cmake, build = sys.argv[1:]
consumer = Path(__file__).resolve().parents[1] / "consumer"
with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    subprocess.check_call([cmake, "--install", build, "--prefix", folder / "first"])
    prefix = (folder / "first").rename(folder / "moved")
    own = folder / "build"
    subprocess.check_call(
        [cmake, "-GNinja", "-S", consumer, "-B", own, f"-DCMAKE_PREFIX_PATH={prefix}"]
    )
    subprocess.check_call([cmake, "--build", own])
    assert float(subprocess.check_output([own / "train"]).split()[1]) < 1e-6
