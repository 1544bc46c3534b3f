"""The models of loop_models.cpp, which only JAX can run at a useful speed."""

from typing import Any

Tensors = dict[str, Any]


def clipper(ops: Any, t: Tensors) -> Any:
    k, c, a = (ops.exp(t[key]) for key in ("p.k", "p.c", "p.a"))

    def cell(v: Any, u: Any) -> Any:
        wanted = v + k * u
        for _ in range(2):
            up, down = ops.exp(a * v), ops.exp(-a * v)
            excess = (1 + k) * v + c * (up - down) / 2 - wanted
            v = v - excess / (1 + k + c * a * (up + down) / 2)
        return v, v

    return ((ops.scan(cell, ops.zeros(len(t["x"])), t["x"]) - t["y"]) ** 2).mean()


def ladder(ops: Any, t: Tensors) -> Any:
    g, r = ops.sigmoid(t["p.g"]), 4 * ops.sigmoid(t["p.r"])

    def cell(state: Any, u: Any) -> Any:
        stages, bent = map(list, state)
        into = ops.tanh(u - r * stages[3])
        for i in range(4):
            stages[i] = stages[i] + g * (into - bent[i])
            into = bent[i] = ops.tanh(stages[i])
        return (stages, bent), stages[3]

    rest = [ops.zeros(len(t["x"]))] * 4
    return ((ops.scan(cell, (rest, rest), t["x"] * ops.exp(t["p.drive"])) - t["y"]) ** 2).mean()


def statespace(ops: Any, t: Tensors) -> Any:
    def cell(s: Any, u: Any) -> Any:
        hidden = ops.tanh(ops.tanh(u + s @ t["p.ws"].T) @ t["p.w1"].T + t["p.b1"])
        return (0.9 * s + hidden @ t["p.w2"].T,) * 2

    drive = t["x"][..., None] @ t["p.wu"].T + t["p.b0"]
    states = ops.scan(cell, ops.zeros((len(drive), 4)), drive)
    return (((states @ t["p.out"].T)[..., 0] - t["y"]) ** 2).mean()


def mamba_scanned(ops: Any, t: Tensors) -> Any:
    x = t["x"]
    normal = x / ((x * x).mean(-1, keepdims=True) + 1e-5) ** 0.5 * t["p.norm"]
    u, z = ops.split(normal @ t["p.in"].T, 2, -1)
    padded = ops.pad(u, ((0, 0), (3, 0), (0, 0)))
    taps = [padded[:, k : k + x.shape[1]] * t["p.conv"][:, 0, k] for k in range(4)]
    u = ops.silu(sum(taps) + t["p.conv_b"])
    dt, b, c = ops.split(u @ t["p.x"].T, [2, 18], -1)
    dt, a = ops.softplus(dt @ t["p.dt"].T + t["p.dt_b"]), ops.exp(t["p.a"])

    def cell(h: Any, now: Any) -> Any:
        step, drive, into, out = now
        h = ops.exp(-step[..., None] * a) * h + (step * drive)[..., None] * into[:, None]
        return h, (h * out[:, None]).sum(-1)

    y = ops.scan(ops.checkpoint(cell), ops.zeros((len(x), 64, 16)), (dt, u, b, c)) + u * t["p.d"]
    return ((x + (y * ops.silu(z)) @ t["p.out"].T - t["y"]) ** 2).mean()


LOOPS = [clipper, ladder, statespace, mamba_scanned]
