import inspect

import pytest
import torch
import torchaudio.functional as theirs

import reel.torchaudio as ours

NAMES = [
    name for name in theirs.__all__ if name.endswith("biquad") or name in ("lfilter", "filtfilt")
]
A, B = [[2, -0.9, 0.4], [1, 0.2, 0.1]], [[0.5, 1.5, 0.1], [0.3, -0.2, 2]]
# Those in lists become tensors with gradients.
CALLS = [
    ("lfilter", [A[0], B[0]], []),
    ("lfilter", [A, B], [False]),
    ("lfilter", [A, B], [True, False]),
    ("filtfilt", [A, B], []),
    ("biquad", [*B[0], *A[0]], []),
    ("allpass_biquad", [900, 2], []),
    ("band_biquad", [900, 2], []),
    ("band_biquad", [900, 2], [True]),
    ("bandpass_biquad", [900, 2], []),
    ("bandpass_biquad", [900, 2], [True]),
    ("bandreject_biquad", [900], []),
    ("bass_biquad", [9], []),
    ("deemph_biquad", [], []),
    ("equalizer_biquad", [900, -6, 2], []),
    ("highpass_biquad", [900], []),
    ("lowpass_biquad", [[900]], [3]),
    ("riaa_biquad", [], []),
    ("treble_biquad", [9, 5000], []),
]


@pytest.mark.parametrize("rate", [44100, 48000])
@pytest.mark.parametrize(("name", "learned", "fixed"), CALLS)
def test_results_and_gradients_are_torchaudios(name, learned, fixed, rate):
    torch.manual_seed(0)
    x = torch.randn(3, 2, 300, dtype=torch.float64, requires_grad=True)
    tensors = [torch.tensor(each, dtype=x.dtype, requires_grad=True) for each in learned]
    arguments = [x, *[rate] * name.endswith("_biquad"), *tensors, *fixed]
    results = []
    for module in ours, theirs:
        y = getattr(module, name)(*arguments)
        results.append([y, *torch.autograd.grad(y.sin().sum(), [x, *tensors])])
    torch.testing.assert_close(*results, rtol=1e-9, atol=1e-9)
    assert getattr(ours, name)(x.float(), *arguments[1:]).dtype == torch.float32


def test_signatures_are_torchaudios():
    assert set(NAMES) == {name for name, *_ in CALLS}
    for name in NAMES:
        both = [inspect.signature(vars(each)[name]).parameters.values() for each in (ours, theirs)]
        assert [(each.name, each.default) for each in both[0]] == [
            (each.name, each.default) for each in both[1]
        ]
    assert ours.resample is theirs.resample


def test_compiles_as_one_graph():
    def chain(x, gain):
        return ours.biquad(ours.bass_biquad(x, 16000, gain), 1, 0.5, 0, 1, 0.2, 0).sum()

    inputs = [torch.randn(2, 50), torch.tensor(3.0, requires_grad=True)]
    compiled = torch.compile(chain, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(
        *[torch.autograd.grad(each(*inputs), inputs[1]) for each in (compiled, chain)]
    )


def test_errors_name_their_cause():
    with pytest.raises(ValueError, match="2 filters need as many rows"):
        ours.lfilter(torch.ones(3, 9), torch.tensor(A), torch.tensor(B))
    with pytest.raises(ValueError, match="half the sample rate"):
        ours.band_biquad(torch.ones(9), 16000, 12000)
    with pytest.raises(ValueError, match="44100 or 48000, got 8000"):
        ours.deemph_biquad(torch.ones(9), 8000)


@pytest.mark.parametrize(("name", "learned", "fixed"), CALLS)
def test_scripts(name, learned, fixed):
    x = torch.linspace(-1, 1, 60).reshape(3, 2, 10)
    numbers = [torch.tensor(each) if isinstance(each, list) else each for each in learned]
    arguments = [x, *[48000] * name.endswith("_biquad"), *numbers, *fixed]
    function = getattr(ours, name)
    assert torch.equal(torch.jit.script(function)(*arguments), function(*arguments))
