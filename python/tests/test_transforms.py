"""torch.func and forward mode by every route, and graphs that leave numbers open."""

import io

import pytest
import torch
from cases import SHIFTS, SOS, A, B, Calls, case, each_case
from torch import func
from torch._dynamo.testing import CompileCounterWithBackend
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.autograd.functional import hessian, jacobian
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.testing import assert_close

import reel.torch as rt
import reel.torchaudio as audio


class Module(torch.nn.Module):
    def __init__(self, call):
        super().__init__()
        self.call = call

    def forward(self, *inputs):
        return self.call(*inputs)


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def loss_of(call):
    return lambda *inputs: sum((each * 2).sin().real.sum() for each in as_tuple(call(*inputs)))


def plain_case(name):
    call, inputs = case(name)
    return call, tuple(each.detach() for each in inputs)


def assert_maps(call, inputs, mapped):
    scales = torch.tensor([1, 0.7, 0.4], dtype=torch.float64)
    axes = tuple(-1 if place in mapped else None for place in range(len(inputs)))
    given = [
        each[..., None] * scales if axis else each for each, axis in zip(inputs, axes, strict=True)
    ]
    items = [
        as_tuple(
            call(
                *[each[..., item] if axis else each for each, axis in zip(given, axes, strict=True)]
            )
        )
        for item in range(3)
    ]
    wanted = tuple(torch.stack(each) for each in zip(*items, strict=True))
    assert_close(as_tuple(func.vmap(call, axes)(*given)), wanted)


@each_case
def test_vmap_equals_a_loop(name):
    call, inputs = plain_case(name)
    places = tuple(range(len(inputs)))
    for mapped in [places, *[[place] for place in places]]:
        assert_maps(call, inputs, mapped)
        assert_maps(func.grad(loss_of(call), places), inputs, mapped)
    twice = [each.expand(2, 3, *each.shape) for each in inputs]
    wanted = tuple(each.expand(2, 3, *each.shape) for each in as_tuple(call(*inputs)))
    assert_close(as_tuple(func.vmap(func.vmap(call))(*twice)), wanted)


def test_vmap_of_other_layouts():
    torch.manual_seed(0)
    x, w = torch.randn(2, 3, 12).double(), torch.randn(4, 3, 3).double()
    z, u = torch.randn(2).double(), torch.randn(8, 12).double()
    for call, *inputs in [
        (lambda x, z: rt.lfilter(B, A, x, 1, z), x, z),
        (lambda x, z: rt.sosfilt(SOS, x, 0, z), x, z),
        (lambda x, k: rt.crop(x, (k * 4).long(), 5, 0), x[0, 0], x[..., 0]),
        (lambda x, k: rt.roll(x, (k * 4).long(), 1), x, z),
        (lambda x, h: rt.convolve(x, h, "circular"), x[0, 0], w),
        (lambda x, w, s: rt.causal_conv1d(x, w, s), x, w, z),
        (lambda x, s: rt.lstm(x, [u, u[:, :2]], s), x, x[:, :1, :2]),
        (lambda x, s: rt.gru(x, [u[:6], u[:6, :2]], s), x, z),
        (lambda x, y: rt.multi_resolution_stft_loss(x, y, [(8, 4, 6)]), u[0], u[1]),
        (lambda x, y: rt.multi_resolution_stft_loss(x, y, [(8, 4, 6)], per_row=True), x, x.sin()),
    ]:
        for mapped in [0], [len(inputs) - 1], range(len(inputs)):
            assert_maps(call, inputs, mapped)
    assert func.vmap(lambda each: rt.resample(each, 1, 2))(x[:0]).shape == (0, 3, 6)


@each_case
def test_jacobians_and_hessians_in_every_order(name):
    call, inputs = plain_case(name)

    def along(t):
        return loss_of(call)(*[each + t[0] * each.cos() + t[1] * each for each in inputs])

    t = torch.zeros(2, dtype=torch.float64)
    first, second = jacobian(along, t), hessian(along, t)
    for inner in func.jacrev, func.jacfwd:
        assert_close(inner(along)(t), first)
        for outer in func.jacrev, func.jacfwd:
            assert_close(outer(inner(along))(t), second)


def derivatives_of(loss):
    def all_three(*inputs):
        gradient = func.grad(loss)
        mapped = func.vmap(gradient)(*[torch.stack([each, each / 2]) for each in inputs])
        return func.jvp(loss, inputs, inputs)[1], func.jvp(gradient, inputs, inputs)[1], mapped

    return all_three


def exported(call, inputs, **options):
    saved = io.BytesIO()
    torch.export.save(torch.export.export(Module(call), inputs, **options), saved)
    saved.seek(0)
    return torch.export.load(saved).module()


@each_case
def test_exported_and_traced_graphs_keep_their_derivatives(name):
    call, inputs = plain_case(name)
    wanted = derivatives_of(loss_of(call))(*inputs)
    graphs = [torch.export.export(Module(call), inputs).module(), make_fx(Module(call))(*inputs)]
    for graph in [*graphs, torch.jit.trace(Module(call), inputs, check_trace=False)]:
        assert_close(derivatives_of(loss_of(graph))(*inputs), wanted)


@pytest.mark.parametrize("name", ["lfilter_state", "conv1d", "lstm"])
def test_transforms_compile(name):
    call, inputs = plain_case(name)

    def by_duals(*inputs):
        with forward_ad.dual_level():
            y = loss_of(call)(*[forward_ad.make_dual(each, each.cos()) for each in inputs])
            return forward_ad.unpack_dual(y).tangent

    for function in derivatives_of(loss_of(call)), by_duals:
        torch._dynamo.reset()
        compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
        assert_close(compiled(*inputs), function(*inputs))


def test_a_saved_graph_takes_any_length_and_gives_tangents():
    def call(x):
        return rt.lfilter([1.0], [1.0, -0.5], rt.crop(x, SHIFTS * 0, x.shape[-1] - 3))

    lengths = (({1: torch.export.Dim("length", min=5)},),)
    graph, x = exported(call, (torch.ones(2, 9),), dynamic_shapes=lengths), torch.ones(2, 6)
    assert func.jvp(graph, (x,), (x,))[1].tolist() == [[1, 1.5, 1.75]] * 2


X = torch.linspace(-1, 1, 48).reshape(2, 24)
NUMBERS = {
    "shift": lambda n, _: rt.roll(X, n),
    "size": lambda n, _: rt.running_mean(X, n, window="valid"),
    "ratio and length": lambda n, _: rt.crop(rt.resample(X, n, 3), SHIFTS, n),
    "decay": lambda _, f: rt.envelope(rt.ema(X, f, state=f)[0], f, 0.5),
    "delay": lambda n, f: rt.delay(X, f, n, state=0),
    "coefficient": lambda _, f: rt.lfilter([f], [1, f], X),
    "design": lambda n, f: rt.butter(n, X[0].abs() / 40, sample_rate=f),
    "torchaudio": lambda n, f: audio.lowpass_biquad(X, n, f),
}


@pytest.mark.parametrize("name", NUMBERS)
def test_numbers_stay_open(name):
    torch._dynamo.reset()
    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(NUMBERS[name], fullgraph=True, backend=counter)
    for n in range(4, 16):
        assert_close(compiled(n, 1 / n), NUMBERS[name](n, 1 / n))
    assert counter.frame_count <= 2


@each_case
def test_fake_results_follow_their_inputs_sizes(name):
    call, inputs = plain_case(name)
    with Calls() as calls:
        call(*inputs)
    (op, given), mode = calls.seen[0], FakeTensorMode(shape_env=ShapeEnv())
    with mode:
        fakes = as_tuple(
            op(*[mode.from_tensor(each) if torch.is_tensor(each) else each for each in given])
        )
    for fake, real in zip(fakes, as_tuple(op(*given)), strict=True):
        examples = [getattr(getattr(size, "node", 0), "hint", size) for size in fake.shape]
        assert (examples, fake.dtype) == (list(real.shape), real.dtype)
    # A size is fixed only where its formula fails.
    assert not mode.shape_env.replacements


def test_fake_results_of_odd_inputs():
    whole = torch.ones(2, 6, dtype=torch.int32)
    for call, *inputs in [
        (rt.convolve, torch.ones(3, 0), torch.ones(5)),
        (rt.causal_conv1d, whole, torch.ones(1, 2, 3)),
        (lambda x: rt.running_max(x, 9, window="valid"), whole),
        (lambda x, k: rt.crop(x, k, 4), torch.ones(9), whole),
    ]:
        with FakeTensorMode(shape_env=ShapeEnv()) as mode:
            fakes = as_tuple(call(*[mode.from_tensor(each) for each in inputs]))
        reals = as_tuple(call(*inputs))
        assert [(each.shape, each.dtype) for each in fakes] == [
            (each.shape, each.dtype) for each in reals
        ]
