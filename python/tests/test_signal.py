import inspect
import sys

import numpy as np
import pytest
import scipy.signal

import reel
from reel import signal

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(3, 200))
B, A = scipy.signal.butter(3, 0.3)
SOS = scipy.signal.butter(5, 0.3, output="sos")
CALLS = {
    "lfilter": lambda s, x, c: s.lfilter(c(B), c(A), x),
    "lfilter with lists": lambda s, x, c: s.lfilter([1, 2], 2.0, x.T, 0),
    "lfilter with a state": lambda s, x, c: s.lfilter(c(B), c(A), x, zi=x[:1, :3]),
    "sosfilt": lambda s, x, c: s.sosfilt(c(SOS), x.T, 0, np.stack([x.T[:2]] * 3)),
    "filtfilt": lambda s, x, c: s.filtfilt(c(B), c(A), x, padtype="even"),
    "sosfiltfilt": lambda s, x, c: s.sosfiltfilt(c(SOS), x),
    "lfilter_zi": lambda s, x, c: s.lfilter_zi(c(B), c(A)),
    "sosfilt_zi": lambda s, x, c: s.sosfilt_zi(c(SOS)),
    "lfiltic": lambda s, x, c: s.lfiltic(c(B), c(A), x[0, :2], x[1, :5]),
    "convolve": lambda s, x, c: s.convolve(x[0], x[1, :30], "same"),
    "fftconvolve": lambda s, x, c: s.fftconvolve(x, x[:1, :30], "valid", axes=1),
    "fftconvolve with integers": lambda s, x, c: s.fftconvolve(x[0], np.int16([3, 1, 2])),
    "resample_poly by 1": lambda s, x, c: s.resample_poly(x, 2, 2),
    "freqz of taps": lambda s, x, c: s.freqz(B, worN=9),
    "resample_poly": lambda s, x, c: s.resample_poly(x.T, 3, 2),
    "freqz": lambda s, x, c: s.freqz(B, A, 50, fs=8000),
    "freqz_sos": lambda s, x, c: s.freqz_sos(SOS, [0.1, 2.0]),
    "butter": lambda s, x, c: s.butter(3, [300, 900], "bandstop", fs=8000),
}


def assert_same(got, wanted, tolerance):
    for ours, theirs in zip(
        *[each if isinstance(each, tuple) else [each] for each in (got, wanted)], strict=True
    ):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape) and ours.flags.writeable
        np.testing.assert_allclose(ours, theirs, 0, tolerance * np.abs(theirs).max())


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16", "i2"])
@pytest.mark.parametrize("name", CALLS)
def test_results_and_dtypes_are_scipys(name, dtype):
    x = (100 * X * (1 + 1j if dtype[0] == "c" else 1)).astype(dtype)
    is_single = dtype in ("f4", "c8")
    results = [
        CALLS[name](each, x, np.float32 if is_single else np.float64)
        for each in (signal, scipy.signal)
    ]
    assert_same(*results, 1e-5 if is_single else 1e-12)


def test_signatures_are_scipys():
    for name in [each for each in signal.__all__ if not each.startswith("running")]:
        if name != "sosfreqz":  # which SciPy declares with *args
            ours, theirs = (
                inspect.signature(getattr(each, name)).parameters.values()
                for each in (signal, scipy.signal)
            )
            assert [(each.name, each.default) for each in ours] == [
                (each.name, each.default) for each in theirs
            ]


def test_any_layout_gives_the_same():
    read_only, records = X.copy(), np.zeros(X.shape, [("flag", "i1"), ("value", "f8")])
    read_only.flags.writeable, records["value"] = False, X
    backwards = X[::-1, ::-1].copy()[::-1, ::-1]
    for x in (
        read_only,
        records["value"],
        backwards,
        X.astype(">f8"),
        np.asfortranarray(X),
        X.tolist(),
    ):
        assert_same(signal.lfilter(B.astype(">f8"), tuple(A), x), signal.lfilter(B, A, X), 0)
    assert signal.lfilter(B, A, X[:0]).shape == (0, 200)
    assert not np.shares_memory(signal.resample_poly(X, 1, 1), X)


@pytest.mark.parametrize("name", ["sum", "mean", "var", "std", "min", "max", "median"])
def test_running_windows(name):
    wanted = getattr(np, name)(np.lib.stride_tricks.sliding_window_view(X.T, 8, 0), -1)
    assert_same(getattr(signal, f"running_{name}")(X.T, 8, axis=0, window="valid"), wanted, 1e-13)


def test_errors_name_their_cause():
    with pytest.raises(reel.Error, match=r"^lfilter: a\[0\] must not be 0"):
        signal.lfilter(B, [0, 1], X)
    with pytest.raises(ValueError, match="window must be one of"):
        signal.running_max(X, 3, window="left")
    with pytest.raises(ValueError, match="whole number"):
        signal.running_max(X, 2.5)


def test_what_reel_lacks_is_scipys():
    from reel.signal.windows import hann

    assert signal.welch is scipy.signal.welch and hann is scipy.signal.windows.hann
    for call in [
        lambda s: s.lfilter(B, A, X.astype(np.longdouble)),
        lambda s: s.lfilter(B, A, X.reshape([1] * 9 + [-1])),
        lambda s: s.filtfilt(B, A, X, method="gust"),
        lambda s: s.resample_poly(X, 2, 3, 1, "hann", "mean"),
        lambda s: s.butter(2, 10, analog=True),
    ]:
        assert_same(call(signal), call(scipy.signal), 0)
    x = np.where(np.arange(3000) == 9, np.nan, 1)
    assert np.isnan(signal.convolve(x, x[10:30])).sum() == 20


def test_without_scipy_the_error_says_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy", None)
    with pytest.raises(AttributeError, match="signal.welch; install SciPy"):
        signal.welch(X)
    with pytest.raises(NotImplementedError, match="method; install SciPy"):
        signal.filtfilt(B, A, X, method="gust")


@pytest.mark.parametrize("dtype", ["i8", "u8", "i4", "u1"])
def test_integers_are_convolved_exactly(dtype):
    limits = np.iinfo(dtype)
    x, h = (RANDOM.integers(limits.min, limits.max, size, dtype) for size in (300, 40))
    np.testing.assert_array_equal(signal.convolve(x, h), np.convolve(x, h), strict=True)
    assert signal.convolve([2**55 + 1, 3], [1, 1]).tolist() == [2**55 + 1, 2**55 + 4, 3]
