"""A short fit_eq gives the same losses on cuda:0 as on the CPU. Usage: ... PROGRAM"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path


def losses_on(device):
    with tempfile.TemporaryDirectory() as out:
        command = [sys.argv[1], "--seconds=0.3", "--steps=25", "--out", out]
        output = subprocess.check_output(command, env=os.environ | {"REEL_DEVICE": device})
        assert f"device: {device}" in output.decode()
        rows = Path(out, "loss.csv").read_text().splitlines()[1:]
    return [float(row.split(",")[1]) for row in rows]


on_cpu, on_gpu = losses_on("cpu"), losses_on("cuda:0")
assert len(on_cpu) == 25 and on_cpu[-1] < on_cpu[0] - 5, on_cpu
assert max(abs(a - b) for a, b in zip(on_cpu, on_gpu, strict=True)) < 1e-3, (on_cpu, on_gpu)
