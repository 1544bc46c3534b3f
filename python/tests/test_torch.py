import numpy as np
import pytest
import scipy.signal
import torch
from cases import CASES, SHIFTS, SOS, A, B, Calls, case, each_case, with_gradients
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import reel
import reel.torch as rt
from reel.torch import _library
from reel.torch._ops import OPS


def test_every_op_has_a_case():
    assert set(OPS) == set(CASES)


@each_case
def test_first_and_second_derivatives(name):
    assert torch.autograd.gradcheck(*case(name), fast_mode=True, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(*case(name), fast_mode=True, check_fwd_over_rev=True)


@each_case
def test_opcheck(name):
    def leaf(x):
        if isinstance(x, list):
            return [leaf(each) for each in x]
        return x.detach().clone().requires_grad_(x.is_floating_point()) if torch.is_tensor(x) else x

    call, inputs = case(name, torch.float32)
    with Calls() as calls:
        with_gradients(call, inputs)
        if name in ("lfilter_state", "allpole"):
            torch.func.jacfwd(call)(*inputs)
    assert calls.seen[0][0] is OPS[name]
    for op, arguments in calls.seen if name in ("lfilter_state", "allpole") else calls.seen[:1]:
        count = [each.name for each in op._schema.arguments].index("sizes")
        torch.library.opcheck(op, tuple(leaf(list(arguments[:count]))))


@each_case
def test_compiles_as_one_graph(name):
    call, inputs = case(name, torch.float32)
    compiled = torch.compile(call, fullgraph=True, backend="aot_eager")
    torch._dynamo.reset()
    torch.testing.assert_close(with_gradients(compiled, inputs), with_gradients(call, inputs))


def test_inductor_takes_any_length():
    def loss(b, x):
        return rt.running_mean(rt.lfilter(b, [1, -0.5], x.tanh()), 3, window="valid").square().sum()

    compiled = torch.compile(loss, fullgraph=True)
    for length in 20, 30, 40:
        inputs = [torch.randn(shape).double().requires_grad_() for shape in [3, (2, length)]]
        torch._dynamo.mark_dynamic(inputs[1], 1)
        torch.testing.assert_close(with_gradients(compiled, inputs), with_gradients(loss, inputs))


@each_case
def test_results_in_pytorchs_memory_are_the_same(name, monkeypatch):
    """This is the path that large tensors take, and a GPU's."""
    expected = with_gradients(*case(name))
    monkeypatch.setattr(_library._core, "run_dlpack", None)
    monkeypatch.setattr(_library, "has_own_cache", lambda tensors: False)
    torch.testing.assert_close(with_gradients(*case(name)), expected, rtol=0, atol=0)


def test_large_gradients_are_those_of_their_rows():
    inputs = [torch.randn(2, 3, requires_grad=True), torch.randn(2, 1 << 17, requires_grad=True)]
    for call in lambda b, x: rt.lfilter(b, A, x), lambda h, x: rt.convolve(x, h):
        rows = [with_gradients(call, [each[row] for each in inputs]) for row in (0, 1)]
        for whole, *parts in zip(with_gradients(call, inputs), *rows, strict=True):
            torch.testing.assert_close(whole, torch.stack(parts), rtol=1e-4, atol=1e-4)


def test_values_against_their_references():
    x, w = torch.randn(2, 3, 50, dtype=torch.float64), torch.randn(3, 1, 5, dtype=torch.float64)
    lstm, gru = (each(50, 4, batch_first=True).double() for each in (torch.nn.LSTM, torch.nn.GRU))
    pairs = [
        (rt.lfilter(B, A, x, axis=1), scipy.signal.lfilter(B, A, x, 1)),
        (rt.lfilter([1j, 2], A, x), scipy.signal.lfilter([1j, 2], A, x)),
        (rt.sosfilt(SOS, x), scipy.signal.sosfilt(SOS, x)),
        (
            rt.filtfilt(B, A, x, padtype="constant"),
            scipy.signal.filtfilt(B, A, x, padtype="constant"),
        ),
        (rt.ema(x, 0.995, axis=2), scipy.signal.lfilter([0.005], [1, -0.995], x)),
        (rt.roll(x, SHIFTS, axis=-2), torch.stack([x[0].roll(3, 0), x[1].roll(-5, 0)])),
        (rt.convolve(x, x, mode="circular"), torch.fft.ifft(torch.fft.fft(x) ** 2).real),
        (rt.conv1d(x, w, None, 2, 3, 2, 3), functional.conv1d(x, w, None, 2, 3, 2, 3)),
        (
            rt.conv1d(x, w, padding="same", groups=3, pad_mode="reflect"),
            functional.conv1d(functional.pad(x, (2, 2), "reflect"), w, groups=3),
        ),
        (
            rt.conv_transpose1d(x, w, None, 3, 1, 2, 1, 2),
            functional.conv_transpose1d(x, w, None, 3, 1, 2, 1, 2),
        ),
        (rt.running_max(x, 5, window="valid"), functional.max_pool1d(x, 5, 1)),
        (rt.delay(x, 2, 9), functional.pad(x, (2, -2))),
        (rt.comb(x, 2, 0.5, 9), scipy.signal.lfilter([1], [1, 0, -0.5], x)),
        (rt.lstm(x, lstm.all_weights[0])[0], lstm(x)[0]),
        (rt.gru(x, gru.all_weights[0], 0)[0], gru(x)[0]),
        (rt.shift(x, [3, -5]), rt.shift(x, SHIFTS)),
    ]
    for ours, theirs in pairs:
        torch.testing.assert_close(
            ours, torch.as_tensor(np.array(theirs)) if isinstance(theirs, np.ndarray) else theirs
        )


def test_conjugated_expanded_and_empty_tensors():
    z = torch.randn(2, 9, dtype=torch.complex128, requires_grad=True)
    for view in z.conj(), z.conj().imag, z[0].expand(3, 9), z[:, ::2], z[:0], z[:, :0]:
        results = [
            with_gradients(lambda x: rt.lfilter(B, A, x), [each]) for each in (view, view.clone())
        ]
        torch.testing.assert_close(*results, rtol=0, atol=0)
    assert torch.autograd.gradgradcheck(lambda x: rt.lfilter(x[0, :2], A, x.conj()).conj(), z)
    assert rt.roll(z, 0).data_ptr() != z.data_ptr()


def test_errors_name_their_cause():
    x = torch.ones(5)
    for dtype in "float16", "bfloat16", "int16":
        with pytest.raises(reel.Error, match=f"ema: does not take {dtype}"):
            rt.ema(x.to(getattr(torch, dtype)), 0.5)
    with pytest.raises(RuntimeError, match=r"^ema: decay must be in \[0, 1\], got 2$"):
        rt.ema(x, 2)
    with pytest.raises(reel.Error, match="no derivative by an option"):
        rt.butter(2, x / 2, sample_rate=torch.tensor(2.0, requires_grad=True))
    with pytest.raises(reel.Error, match=r"stride must be one number, got \(1, 2\)"):
        rt.conv1d(x[None], x[None, None], stride=(1, 2))
    with pytest.raises(reel.Error, match=r"does not fit x \[5\]"):
        torch.vmap(lambda each: rt.lfilter(torch.ones(2, 2), A, each))(torch.ones(2, 5))


def test_tensors_in_lists_keep_their_derivatives():
    def total(a):
        return rt.lfilter([1 - a], [1, -a], torch.ones(4)).sum()

    a = torch.tensor(0.5)
    assert torch.func.grad(total)(a) == torch.func.jvp(total, (a,), (a * 2,))[1] == -3.25
    x, a = torch.randn(2, 5).double(), torch.tensor([0.5], dtype=torch.float64, requires_grad=True)
    for call in [
        lambda a: rt.sosfilt([[a, 0, 0, 1, -a, 0]], x, zi=[[[a, 1]]])[0],
        lambda a: rt.ema(x, [[a], [0.1]]),
        lambda a: rt.comb(x, [[a + 1], [2]], (a,), 3),
    ]:
        assert call(a).requires_grad and torch.autograd.gradcheck(call, a)


def test_a_modules_options_and_autocast():
    x, layer = torch.randn(2, 3, 20), torch.nn.Conv1d(3, 3, 3, 2, 1, 2)
    options = layer.weight, layer.bias, layer.stride, layer.padding
    torch.testing.assert_close(rt.conv1d(x, *options, layer.dilation), layer(x))
    torch.testing.assert_close(
        rt.conv_transpose1d(x, *options, [1]), functional.conv_transpose1d(x, *options, [1])
    )
    with torch.autocast("cpu", torch.bfloat16):
        hidden = layer(x)
        y = rt.lfilter(B, A, hidden)
    assert hidden.dtype == torch.bfloat16 and torch.equal(y, rt.lfilter(B, A, hidden.float()))
    assert torch.autograd.grad(y.sum(), layer.weight)[0].any()


@pytest.mark.parametrize("length", [9, 1 << 15])
def test_results_are_pytorchs_own(length):
    y = rt.ema(torch.ones(length), 0.5)
    assert y._base is None and y.resize_(2 * length)[0] == 0.5


@pytest.mark.parametrize("length", [9, 1 << 15])
@pytest.mark.parametrize("backend", [None, "aot_eager", "inductor"])
def test_a_backward_pass_takes_what_the_forward_pass_kept(backend, length):
    def call(a, x):
        return rt.lfilter(B, a, x)

    a, x = torch.tensor(A), torch.randn(length, requires_grad=True)
    (wanted,) = torch.autograd.grad(call(a, x).sum(), x)
    torch._dynamo.reset()
    y = (torch.compile(call, backend=backend) if backend else call)(a, x)
    a.data[1] = 0  # which only a second forward pass would see
    assert torch.equal(torch.autograd.grad(y.sum(), x)[0], wanted)


@pytest.mark.parametrize("length", [9, 1 << 15])
def test_what_is_kept_outlasts_changes_to_the_result(length):
    def call(a, x):
        return rt.allpole(a, x * 2).mul_(3).sum()

    inputs = [torch.rand(shape).requires_grad_() for shape in [(length, 1), length]]
    total = call(*inputs)
    kept, again = (torch.autograd.grad(total, inputs, retain_graph=True) for _ in range(2))
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda each: each):
        moved = torch.autograd.grad(call(*inputs), inputs)
    anew = torch.autograd.grad(checkpoint(call, *inputs, use_reentrant=False), inputs)
    torch.testing.assert_close([again, moved, anew], [kept] * 3, rtol=0, atol=0)
