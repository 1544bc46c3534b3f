"""Runs SciPy's own tests against reel.signal, and accounts for each failure."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import scipy.signal

FILES = ["test_signaltools.py", "test_filter_design.py"]
CHOSEN = [
    "TestLinearFilter",
    "test_lfilter_",
    "TestLFilterZI",
    "FiltFilt",
    "TestSOSFilt",
    "TestFFTConvolve",
    "TestOAConvolve",
    "TestAllFreqConvolves",
    "(TestConvolve and not Convolve2d)",
    "(TestResample and poly)",
    "(TestFreqz and not zpk)",
]
# Patterns of "test: message".
EXPLAINED = {
    "the error is right, but its words differ": "Regex pattern did not match",
    "reel filters integers where SciPy refuses": "^test_lfilter_notimplemented_input",
}


def test_every_failure_is_explained(tmp_path):
    folder, outcomes = Path(scipy.signal.__file__).parent / "tests", tmp_path / "outcomes.json"
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--tb=line",
        "-p",
        "with_reel",
        "-p",
        "no:cacheprovider",
        "-m",
        "not slow",
        "-k",
        " or ".join(CHOSEN),
    ]
    settings = {**os.environ, "PYTHONPATH": str(Path(__file__).parent), "OUTCOMES": str(outcomes)}
    subprocess.run(
        [*command, *[folder / name for name in FILES]],
        cwd=tmp_path,
        env=settings,
        capture_output=True,
    )
    results = json.loads(outcomes.read_text())
    failures = [f"{test}: {cause}" for test, cause in results.items() if cause]
    print(len(results) - len(failures), "of", len(results), "pass")
    for reason, pattern in EXPLAINED.items():
        rest = [each for each in failures if not re.search(pattern, each, re.S)]
        print(len(failures) - len(rest), "fail:", reason)
        assert len(rest) < len(failures), f"nothing fails for this reason: {reason}"
        failures = rest
    assert not failures, "\n".join(each[:200].replace("\n", " ") for each in failures)
    assert sum(not cause for cause in results.values()) > 1550
