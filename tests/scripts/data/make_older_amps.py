"""Writes older_amps.json: small random networks, and what neural-amp-modeler makes of amp.json."""

import json
import tempfile
from pathlib import Path

import torch
from nam.models.recurrent import LSTM
from nam.models.wavenet import WaveNet

torch.manual_seed(0)
folder = Path(__file__).parent
x = torch.tensor(json.loads((folder / "amp.json").read_text())["input"][:60])


def wavenet(first, second, **more):
    def stack(inputs, channels, outputs, activation):
        head = {"out_channels": outputs, "kernel_size": 1, "bias": outputs == 1}
        sizes = {"input_size": inputs, "condition_size": 1, "channels": channels, "kernel_size": 2}
        return sizes | {"dilations": [1, 3], "activation": activation, "head": head}

    stacks = [stack(1, 3, 2, first) | more, stack(3, 2, 1, second)]
    return WaveNet.init_from_config({"layers_configs": stacks, "head_scale": 0.5})


def pair(name, primary, secondary):
    return {"name": name, "primary": primary, "secondary": secondary}


leaky = {"name": "LeakyHardtanh", "min_val": -0.2, "max_val": 0.3, "min_slope": 0.5}
models = {
    "plain": wavenet("Tanh", "ReLU"),
    "gated": wavenet(*[pair("PairMultiply", "Tanh", "Sigmoid")] * 2),
    "blended": wavenet(pair("PairBlend", "SiLU", "Hardtanh"), "Hardswish", bottleneck=2),
    "hard": wavenet({"name": "Hardtanh", "min_val": -0.4}, leaky),
    "soft": wavenet("Softsign", {"name": "PReLU", "num_parameters": 2}),
    "level": wavenet("Softsigmoid", "Sigmoid"),
    "lstm": LSTM(hidden_size=3, num_layers=2),
}
cases = {}
for name, model in models.items():
    with tempfile.TemporaryDirectory() as scratch:
        model.eval().export(Path(scratch), basename="m")
        file = json.loads(Path(scratch, "m.nam").read_text())
    y = model(torch.cat([torch.zeros(2000), x]), pad_start=True)[2000:]
    file |= {"metadata": {}, "sample_rate": 4000}
    cases[name] = {"file": file, "output": [round(value, 8) for value in y.tolist()]}
(folder / "older_amps.json").write_text(json.dumps(cases, separators=(",", ":")) + "\n")
