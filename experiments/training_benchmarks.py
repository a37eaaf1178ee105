"""Whole epochs against stock PyG models, growth with size, large jobs, and the start of a command."""

import contextlib
import io
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import GCNConv

from data_pipelines.graphs.labelled import LabelledGraph
from experiments.measure import Row, Work, in_own_process, milliseconds, peak_tensor_megabytes
from graphmamba import Graph, GraphMamba
from graphmamba.runs.building import build_task
from graphmamba.runs.config import compose_training
from graphmamba.runs.run import execute
from graphmamba.runs.settings import RunSettings

LARGE_JOBS = {
    "1,000,000 nodes, 10,000,000 edges": "dataset.nodes=1000000 dataset.edges=10000000 task.batch_size=1024",
    "the links of that graph": "task=link dataset.nodes=1000000 dataset.edges=10000000 task.batch_size=1024 "
    "task.batches_per_epoch=50 task.fanouts=[5]",
    "2,000 nodes × 20,000 steps": "dataset=generated_series dataset.nodes=2000 dataset.steps=20000",
}
LARGE_LOG = {
    "100,000 nodes, 2,000,000 events": "dataset=generated_events dataset.nodes=100000 dataset.events=2000000 "
    "dataset.periods=50 task.max_queries=5000"
}


class StockGCN(nn.Module):
    """Two of PyG's layers, with their normalisation cached."""

    def __init__(self, data: LabelledGraph, input_dropout: float) -> None:
        super().__init__()
        self.input_dropout = input_dropout
        self.first, self.second = GCNConv(data.x.shape[1], 64, cached=True), GCNConv(64, data.num_classes, cached=True)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        h = self.first(F.dropout(x, self.input_dropout, self.training), edge_index).relu()
        return self.second(F.dropout(h, 0.5, self.training), edge_index)


class StockSDFGCN(nn.Module):
    """``model=gcn model.residual=sdf``, written with PyG's and torch's layers."""

    def __init__(self, data: LabelledGraph, layers: int) -> None:
        super().__init__()
        nodes, channels = data.x.shape
        self.convs = nn.ModuleList(GCNConv(64 if index else channels, 64, cached=True) for index in range(layers))
        self.means = nn.ParameterList(torch.zeros(nodes, 1) for _ in range(layers - 1))
        self.stds = nn.ParameterList(torch.ones(nodes, 1) for _ in range(layers - 1))
        self.head = nn.Linear(64, data.num_classes)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        first = h = self.convs[0](F.dropout(x, 0.5, self.training), edge_index).relu()
        for conv, mean, std in zip(self.convs[1:], self.means, self.stds, strict=True):
            g = conv(F.dropout(h, 0.5, self.training), edge_index).relu()
            h = first + (mean + std * torch.randn_like(std) if self.training else mean).sigmoid() * (first - g)
        return self.head(F.dropout(h, 0.5, self.training))


def _epoch(model: nn.Module, loss: Work, validate: Work) -> Work:
    optimizer = torch.optim.Adam(model.parameters(), 0.01, weight_decay=5e-4, fused=True)

    def work() -> None:
        model.train()
        optimizer.zero_grad()
        loss().backward()  # type: ignore[attr-defined]
        optimizer.step()
        model.eval()
        with torch.no_grad():
            validate()

    return work


def _stock_epoch(model: nn.Module, data: LabelledGraph) -> Work:
    x = F.normalize(data.x, p=1)

    def loss(part: str) -> Tensor:
        return F.cross_entropy(model(x, data.edge_index)[data.parts[part]], data.y[data.parts[part]])

    return _epoch(model, lambda: loss("train"), lambda: loss("val"))


def _our_epoch(words: str) -> tuple[Work, LabelledGraph]:
    task = build_task(RunSettings(**compose_training(words.split())))
    data = task.data
    assert isinstance(data, LabelledGraph)
    return _epoch(task, lambda: task.loss(0), lambda: task.scores("val")), data


def epochs() -> Iterator[Row]:
    """An epoch is a training step and a validation pass."""
    ours, data = _our_epoch("dataset=pubmed model=gcn model.residual=sdf model.num_layers=32")
    times = milliseconds({"ours": ours, "stock": _stock_epoch(StockSDFGCN(data, 32), data)})
    yield Row("epochs", "32-layer SDF-GCN on PubMed", "stock PyG / ours", times["stock"], times["ours"], "ms")
    # Dropout on its dense input is much of the stock model's time, so it is measured without that too.
    rates = {"stock GCN": 0.5, "stock GCN, no input dropout": 0.0}
    stock = {name: _stock_epoch(StockGCN(data, rate), data) for name, rate in rates.items()}
    times = milliseconds({"ours": _our_epoch("dataset=pubmed")[0], **stock})
    for name in stock:
        yield Row("epochs", "default model on PubMed", f"{name} / ours", times[name], times["ours"], "ms")


def startup() -> Iterator[Row]:
    """A forecast for six nodes, which is nearly all start-up."""
    samples = Path(__file__).parents[1] / "tests/formats/2"
    with tempfile.TemporaryDirectory() as folder:
        options = f"run_dir={samples}/forecast", f"series={samples}/latest.csv", f"out={folder}/out.csv"
        commands = {"predict": ("-m", "graphmamba.predict", *options), "torch": ("-c", "import torch")}
        run = partial(subprocess.run, check=True, capture_output=True)
        times = milliseconds({name: partial(run, [sys.executable, *words]) for name, words in commands.items()})
    yield Row(
        "startup", "the predict command", "its time / that of import torch", times["predict"], times["torch"], "ms"
    )


def _training_step(nodes: int, edges: int, steps: int) -> Work:
    model = GraphMamba(
        8, 32, 2, 1, history="time", aggr="mean", self_path=True, transform=True, block="s6", d_state=8, expand=1
    )
    x, graph = torch.randn(nodes, steps, 8), Graph(torch.randint(nodes, (2, edges)), nodes)
    return lambda: torch.autograd.grad(model(x, graph).square().mean(), list(model.parameters()))


def growth(nodes: int = 2000, edges: int = 16_000, steps: int = 12) -> Iterator[Row]:
    base = _training_step(nodes, edges, steps)
    for case, size in {
        "10× the nodes": (10 * nodes, edges, steps),
        "10× the nodes and edges": (10 * nodes, 10 * edges, steps),
        "10× the edges": (nodes, 10 * edges, steps),
        "10× the steps": (nodes, edges, 10 * steps),
    }.items():
        larger = _training_step(*size)
        times = milliseconds({"base": base, "larger": larger})
        yield Row("growth", case, "time: larger / base", times["larger"], times["base"], "ms")
        yield Row(
            "growth", case, "memory: larger / base", peak_tensor_megabytes(larger), peak_tensor_megabytes(base), "MiB"
        )


def _train(words: str) -> dict:
    config = compose_training([*words.split(), "trainer.max_epochs=1", "trainer.progress_bar=false", "test=false"])
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        return json.loads((execute(config | {"run_dir": folder}) / "metrics.json").read_text())


def large(jobs: dict[str, str] = LARGE_JOBS) -> Iterator[Row]:
    """One epoch and the validation scores of each job, through the code of the training command."""
    for case, words in jobs.items():
        metrics, peak = in_own_process(_train, words)
        score, value = next(iter(metrics["val"].items()))
        print(f"{case}: {metrics['seconds']:.0f} s, validation {score} {value:.3f}")
        yield Row("large", case, "memory: peak / limit", peak, 8, "GiB")


def events() -> Iterator[Row]:
    return large(LARGE_LOG)
