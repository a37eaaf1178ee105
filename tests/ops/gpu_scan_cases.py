"""Inputs for the GPU back ends of the scan, and their comparison with the reference."""

import torch
import torch.nn.functional as F

from graphmamba.ops.scan import packed_scan
from graphmamba.ops.scan.inputs import ScanInputs

EXTRAS = ("D", "initial_state", "elapsed", "gate", "delta_weight", "delta_bias", "softplus", "return_state")


def make_inputs(lengths, channels, states, extras=EXTRAS, dtype=torch.float32, device="cpu"):
    """Random inputs with the optional fields named in ``extras``, strided as a block's are."""
    cells, rank = sum(lengths), 2

    def normal(*shape):
        return torch.randn(shape, dtype=dtype, device=device)

    u, gate = normal(cells, 2 * channels).split(channels, dim=1)
    delta, B, C = normal(cells, rank + 2 * states).split([rank, states, states], dim=1)
    if "delta_weight" not in extras:
        delta = normal(channels, cells).T
    optional = {
        "D": normal(channels, 2)[:, 0],
        "initial_state": normal(len(lengths), states, channels).mT,
        "elapsed": normal(cells).relu(),
        "gate": gate,
        "delta_weight": normal(channels, rank) / 2,
        "delta_bias": normal(channels) - 2,
    }
    return ScanInputs(
        u,
        delta if "softplus" in extras else F.softplus(delta - 2),
        -normal(states, channels).exp().T,
        B,
        C,
        torch.tensor([0, *lengths], device=device).cumsum(0),
        softplus="softplus" in extras,
        return_state="return_state" in extras,
        **{name: value for name, value in optional.items() if name in extras},
    )


def floats(x):
    return {name: v for name, v in x._asdict().items() if torch.is_tensor(v) and v.is_floating_point()}


def outputs_and_gradients(x, backend, through=("y", "state")):
    leaves = {name: value.detach().requires_grad_() for name, value in floats(x).items()}
    y, state = packed_scan(x._replace(**leaves), backend)
    outputs = {"y": y} if state is None else {"y": y, "state": state}
    generator = torch.Generator().manual_seed(0)
    loss = sum(
        (output * torch.randn(output.shape, generator=generator).to(output)).sum()
        for name, output in outputs.items()
        if name in through
    )
    grads = torch.autograd.grad(loss, list(leaves.values()), materialize_grads=True)
    return outputs | {f"gradient of {name}": grad for name, grad in zip(leaves, grads, strict=True)}


def assert_equals_reference(x, backend, through=("y", "state")):
    """Compares outputs and gradients with the reference in float64, relative to each tensor's scale."""
    exact = x._replace(**{name: value.double() for name, value in floats(x).items()})
    expected = outputs_and_gradients(exact, "reference", through)
    actual = outputs_and_gradients(x, backend, through)
    assert actual.keys() == expected.keys()
    tolerance = 1e-8 if x.u.dtype == torch.float64 else 1e-4
    for name, value in expected.items():
        scale = value.abs().max().item() if value.numel() else 0
        torch.testing.assert_close(
            actual[name].double(), value, rtol=0, atol=tolerance * scale, msg=lambda m, n=name: f"{n}: {m}"
        )
