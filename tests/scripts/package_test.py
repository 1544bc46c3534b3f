"""Trains in a C++-only project that uses reel.

package_test.py archive CMAKE BUILD [options]   finds that build's CPack archive, unpacked elsewhere
package_test.py install CMAKE BUILD [options]   finds its install, after moving it
package_test.py fetch CMAKE BUILD [options]     builds this tree with FetchContent
"""

import atexit
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from subprocess import check_call

ROOT = Path(__file__).resolve().parents[2]
way, cmake, build, *options = sys.argv[1:]


def provide(folder):
    if way == "install":
        check_call([cmake, "--install", build, "--prefix", folder / "first"])
        return f"-DCMAKE_PREFIX_PATH={(folder / 'first').rename(folder / 'moved')}"
    if way == "archive":
        check_call([Path(cmake).with_name("cpack"), "-B", folder / "packed"], cwd=build)
        shutil.unpack_archive(next(folder.glob("packed/*.tar.gz")), folder / "unpacked")
        return f"-DCMAKE_PREFIX_PATH={next(folder.glob('unpacked/*'))}"
    copy = folder / "origin"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns("build*", "out", ".*"))
    git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in [["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "Copy"]]:
        check_call([*git, "-c", "commit.gpgsign=false", *command])
    return f"-DREEL_URL={copy.as_uri()}"


def configure(folder, gpus, *more):
    """Returns what CMake says on a machine whose GPUs have those compute capabilities."""
    (folder / "nvidia-smi").write_text(f"#!/bin/sh\nprintf '{gpus}'\n")
    (folder / "nvidia-smi").chmod(0o755)
    # Make compiles in reel's own build folder, as the presets do, so ccache has the objects.
    command = [cmake, "-GUnix Makefiles", "-S", ROOT / "tests/consumer", "-B", folder / "build"]
    settings = {key: value for key, value in os.environ.items() if key != "CUDAARCHS"}
    settings["PATH"] = f"{folder}:{settings['PATH']}"
    return subprocess.check_output([*command, *options, *more], env=settings, text=True)


with tempfile.TemporaryDirectory() as name:
    own = Path(name, "build")
    options += [provide(Path(name)), "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
    if shutil.which("ccache"):
        options.append("-DCMAKE_CXX_COMPILER_LAUNCHER=ccache")
    summary = configure(Path(name), "8.6\\n6.1\\n8.6\\n")
    if way == "fetch":
        assert "for 86, as this machine has" in summary or not shutil.which("nvcc"), summary
        if shutil.which("nvcc"):
            for gpus, said in [("12.0", "for 120, as"), ("6.1", "has compute capability 6.1")]:
                shutil.rmtree(own)
                summary = configure(Path(name), gpus, f"-DFETCHCONTENT_SOURCE_DIR_REEL={ROOT}")
                assert said in summary, summary
        # The fetched sources are these. Built beside the presets, they are in ccache already.
        shutil.rmtree(own)
        beside = Path(build).parent / "reel-build"
        atexit.register(shutil.rmtree, beside)
        os.environ["CCACHE_BASEDIR"] = str(beside)
        options.append(f"-DFETCHCONTENT_BASE_DIR={beside.parent}")
        summary = configure(Path(name), "", f"-DFETCHCONTENT_SOURCE_DIR_REEL={ROOT}")
        assert "CUDA off, as this machine has no GPU (-DREEL_CUDA=ON" in summary, summary
    check_call([cmake, "--build", own, "--parallel", "2"])
    assert float(subprocess.check_output([own / "train"]).split()[1]) < 1e-6
    check_call([own / "with_eigen"])
    check_call([own / "with_audio"], cwd=own)
    check_call([own / "with_mpi"])
    assert not re.search(b"sndfile|mpi|libcu|nccl", subprocess.check_output(["ldd", own / "train"]))

    # No build type is set. Only reel's own sources are optimised, and no flag reaches the others.
    for entry in json.loads((own / "compile_commands.json").read_text()):
        flags = entry["command"].split()
        if entry["file"].endswith("with_mpi.cpp"):
            continue  # MPI has flags of its own
        if "reel-build" not in entry["directory"]:
            assert not [flag for flag in flags if flag.startswith(("-O", "-W", "-f", "-D"))], entry
        else:
            assert "-O3" in flags, entry
            assert not re.search("reel-build/(tests|examples)", entry["directory"]), entry
