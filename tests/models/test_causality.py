import warnings

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric.nn import GCNConv

import graphmamba
from graphmamba.errors import SettingError
from graphmamba.models.building import build_network
from graphmamba.models.causality import require_causal
from tests.commands import QUICK, refusal, train


class Convolution(nn.Module):
    """An update that reads ``ahead`` later steps, and whose output starts at zero."""

    def __init__(self, channels, ahead):
        super().__init__()
        self.conv, self.ahead = nn.Conv1d(channels, channels, 3), ahead
        nn.init.zeros_(self.conv.weight)

    def forward(self, x, state):
        return self.conv(F.pad(x.mT, (2 - self.ahead, self.ahead))).mT, None


class Patches(nn.Module):
    def __init__(self, channels):
        super().__init__()

    def forward(self, x, state):
        return F.avg_pool1d(x.mT.detach(), 4).repeat_interleave(4, 2).mT, None


class Noisy(nn.Module):
    """A causal convolution by FFT, with dropout that is never off, and perhaps with noise from NumPy."""

    def __init__(self, channels, noise=0.0):
        super().__init__()
        self.noise = noise

    def forward(self, x, state):
        steps = x.shape[1]
        kernel = torch.fft.rfft(0.8 ** torch.arange(steps), 2 * steps)[:, None]
        y = torch.fft.irfft(torch.fft.rfft(x, 2 * steps, 1) * kernel, dim=1)[:, :steps]
        return F.dropout(y, 0.5) + self.noise * torch.from_numpy(
            np.random.default_rng().normal(size=x.shape)
        ).float(), None


class VirtualNode(nn.Module):
    def __init__(self, channels):
        super().__init__()

    def forward(self, x, edge_index, edge_weight):
        return x + x.mean(0)


class Cached(GCNConv):
    def __init__(self, channels):
        super().__init__(-1, channels, cached=True)


class Pooling(nn.Linear):
    """A whole model that adds the mean over one axis: 0 for the nodes, 1 for the steps."""

    def __init__(self, in_channels, out_channels, axis, last_only=False):
        super().__init__(in_channels, out_channels)
        self.axis, self.last_only = axis, last_only

    def forward(self, x, edge_index, edge_weight):
        out = super().forward(x + x.mean(self.axis, keepdim=True))
        return out[:, -1:] if self.last_only else out


class NeedsAGPU(VirtualNode):
    def forward(self, x, edge_index, edge_weight):
        raise RuntimeError("Expected x.is_cuda")


def update(kind, **options):
    return {"update": f"{__name__}.{kind.__name__}", "update_options": options}


def aggregator(kind):
    return {"aggr": f"{__name__}.{kind.__name__}"}


def probe(model, series=True, batch_size=4):
    stack = {"name": "graphmamba", "history": "time", "hidden_channels": 4}
    sizes = {"num_nodes": 5, "window": 6} if series else {}
    network = build_network(
        model if "name" in model else stack | model, causal=True, in_channels=3, out_channels=2, **sizes
    )
    require_causal(network, batch_size)
    return network


@pytest.mark.parametrize("series", [True, False])
@pytest.mark.parametrize("model", [update(Convolution, ahead=1), update(Patches), aggregator(VirtualNode)])
def test_a_module_that_reads_later_steps_is_refused(model, series):
    with pytest.raises(SettingError, match="is not causal: its output at one step changes with later steps"):
        probe(model, series)


@pytest.mark.parametrize("series", [True, False])
@pytest.mark.parametrize(
    "model", [update(Convolution, ahead=0), update(Noisy), update(Noisy, noise=0.1), aggregator(Cached)]
)
def test_an_honest_module_passes_and_is_left_as_it_was(model, series):
    with warnings.catch_warnings(action="error", category=UserWarning):
        network = probe(model, series)
    random = torch.get_rng_state()
    require_causal(network, 4)
    assert torch.equal(torch.get_rng_state(), random)
    assert network.training and getattr(network.layers[0].aggregate, "_cached_edge_index", None) is None
    assert not any(part.conv.weight.any() for part in network.modules() if isinstance(part, Convolution))


def test_a_whole_model_may_pool_steps_for_its_last_output_and_nodes_within_one_graph():
    model = {"name": f"{__name__}.Pooling"}
    probe(model | {"axis": 1, "last_only": True})
    probe(model | {"axis": 0}, batch_size=1)
    with pytest.raises(SettingError, match="changes with later steps"):
        probe(model | {"axis": 1})
    with pytest.raises(SettingError, match="changes with later steps"):
        probe(model | {"axis": 0}, series=False)  # its rows are the cells of all snapshots
    with pytest.raises(SettingError, match="mixes the graphs of a batch"):
        probe(model | {"axis": 0})


def test_a_module_that_cannot_be_probed_gets_a_warning():
    with pytest.warns(UserWarning, match="Could not test .*NeedsAGPU.*is_cuda"):
        probe(aggregator(NeedsAGPU))


def test_training_refuses_such_a_module_and_a_model_that_was_saved_with_it_still_opens(tmp_path, monkeypatch):
    words = f"model.aggr={__name__}.VirtualNode", *QUICK, "trainer.max_epochs=1"
    series = "dataset=generated_series", "dataset.nodes=3", "dataset.steps=100", "task.batches_per_epoch=1"
    for data in (series, ["dataset=generated_events"]):
        assert "VirtualNode is not causal" in refusal("train", *data, *words, f"run_dir={tmp_path}/run")
    assert not (tmp_path / "run").exists()
    with monkeypatch.context() as patch:
        patch.setattr("graphmamba.models.causality.require_causal", lambda *_: None)
        train(tmp_path / "run", *series, *words)
    assert graphmamba.load(tmp_path / "run", trust_code=True).model.network.causality_probe.name.endswith("VirtualNode")
