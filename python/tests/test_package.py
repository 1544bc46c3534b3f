import re
import subprocess
import sys
import threading
from importlib import metadata
from pathlib import Path

import numpy as np

import reel
import reel.signal

ROOT = Path(__file__).resolve().parents[2]


def run_python(code, folder):
    return subprocess.check_output([sys.executable, "-c", code], cwd=folder, text=True, timeout=100)


def test_the_wheel_stands_alone(tmp_path):
    folder = Path(reel.__file__).parent
    assert ROOT / "python" not in folder.parents
    assert (folder / "py.typed").exists() and (folder / "_core.pyi").exists()
    libraries = subprocess.check_output(["ldd", reel._core.__file__], text=True)
    assert not re.search("torch|cublas|cufft", libraries)
    assert [each for each in metadata.requires("reel") if "extra" not in each] == ["numpy>=1.24"]
    assert reel.__version__ == metadata.version("reel")
    code = "import sys, reel.signal; print('torch' in sys.modules, 'scipy' in sys.modules)"
    assert run_python(code, tmp_path) == "False False\n"


def test_it_needs_none_of_the_machines_libraries(tmp_path, monkeypatch):
    for name in "libtbb.so.12", "libhwy.so.1":
        (tmp_path / name).write_text("The loader finds this first, and stops at it.")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    code = "from reel import signal; print(signal.running_sum([1.0] * 10**6, 3)[-1])"
    assert run_python(code, tmp_path) == "3.0\n"
    assert "manylinux" in metadata.distribution("reel").read_text("WHEEL")


def test_the_manuals_snippets_run(tmp_path):
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    snippets = [
        each
        for page in pages
        for each in re.findall(r"```python\n(.*?)```", page.read_text(), re.S)
    ]
    assert len(snippets) >= 4
    for snippet in snippets:
        exec(snippet, {})


def test_other_threads_run_during_a_call():
    x, has_started, is_done = np.random.default_rng(0).normal(size=1 << 21), threading.Event(), []

    def work():
        has_started.set()
        reel._core.run_numpy("running_median", [x], [1001, -1, 0, 0, 0, 0], [1])
        is_done.append(True)

    # With this interval the worker gives up the interpreter's lock only if the call does.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)
    worker = threading.Thread(target=work)
    worker.start()
    has_started.wait()
    was_done = bool(is_done)
    worker.join()
    sys.setswitchinterval(interval)
    assert not was_done


def test_forked_workers_do_not_hang(tmp_path):
    code = """
import threading, torch, reel.torch
x = torch.ones(16, 1 << 16)
work = lambda _: reel.torch.convolve(reel.torch.ema(x, 0.5), x[0, :999], "valid")[0, -1]
def keep_busy():
    while not has_ended.is_set(): work(0)
has_ended = threading.Event()
threading.Thread(target=keep_busy).start()
options = {"num_workers": 2, "collate_fn": work, "multiprocessing_context": "fork"}
loader = torch.utils.data.DataLoader(range(4), **options)
print(round(sum(float(each) for _ in range(5) for each in loader)))
has_ended.set()
"""
    assert run_python(code, tmp_path) == f"{20 * 999}\n"
