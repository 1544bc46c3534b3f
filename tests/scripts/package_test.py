"""Trains in a C++-only project that uses reel.

package_test.py archive CMAKE BUILD [options]   finds that build's CPack archive, unpacked elsewhere
package_test.py install CMAKE BUILD [options]   finds its install, after moving it
package_test.py fetch CMAKE BUILD [options]     builds a git copy of this tree with FetchContent
"""

import json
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


with tempfile.TemporaryDirectory() as name:
    own = Path(name, "build")
    options += [provide(Path(name)), "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
    check_call([cmake, "-GNinja", "-S", ROOT / "tests/consumer", "-B", own, *options])
    check_call([cmake, "--build", own])
    assert float(subprocess.check_output([own / "train"]).split()[1]) < 1e-6
    check_call([own / "with_eigen"])

    # No build type is set. Only reel's own sources are optimised, and no flag reaches the others.
    for entry in json.loads((own / "compile_commands.json").read_text()):
        flags = entry["command"].split()
        if "reel-src" not in entry["file"]:
            assert not [flag for flag in flags if flag.startswith(("-O", "-W", "-f", "-D"))], entry
        elif entry["file"].endswith(".cpp"):
            assert "-O3" in flags, entry
            assert Path(entry["file"].split("reel-src/")[1]).parts[0] not in {"tests", "examples"}
