"""A whole task of one's own: the price of each house in a town. docs/extending.md shows how to train it.

``python -m examples.prices`` writes made-up data, in which a price also depends on the size of the house next door.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from graphmamba import Predictor
from graphmamba.errors import SettingError
from graphmamba.tasks import Edges, Inputs, Metric, Settings, Task, TaskSpec, build_network


def read_graph(nodes, edges):
    x = torch.tensor(pd.read_csv(nodes)[["size", "age"]].to_numpy(), dtype=torch.float32)
    return x, torch.tensor(pd.read_csv(edges)[["source", "target"]].to_numpy()).T


@dataclass
class Town:  # A run hashes the tensors of this class, and refuses to resume if they have changed.
    x: Tensor
    edge_index: Tensor
    price: Tensor


def read_town(nodes, edges):  # Its arguments are the dataset.* keys.
    return Town(*read_graph(nodes, edges), torch.tensor(pd.read_csv(nodes)["price"].to_numpy(), dtype=torch.float32))


class PriceSettings(Settings):  # The task.* keys. Their types are checked.
    name: str
    loss: Literal["mae", "mse"] = "mse"  # also the validation score that picks the best epoch


class PriceMetadata(Settings):  # What is saved about the data, so that the model can be built again without them.
    in_channels: int


class PriceModel(nn.Module):
    def __init__(self, metadata, settings, model):
        super().__init__()
        self.metadata, self.settings = metadata, settings
        self.network = build_network(model, in_channels=metadata.in_channels, out_channels=1)

    def forward(self, x, edge_index):
        device = next(self.parameters()).device
        out, _ = self.network.run(Inputs(x.to(device), Edges(edge_index.to(device))))
        return out[:, 0].cpu()


class PriceTask(Task):
    def __init__(self, data, setup):
        super().__init__(data, setup)
        self.model = PriceModel(PriceMetadata(in_channels=data.x.shape[1]), setup.task, setup.model)
        test, val, train = torch.arange(len(data.x)).tensor_split([60, 120])
        self.parts = {"test": test, "val": val, "train": train}

    def errors(self, part):
        error = (self.model(self.data.x, self.data.edge_index) - self.data.price)[self.parts[part]]
        return {"mae": error.abs().mean(), "mse": error.square().mean()}

    def loss(self, step):
        return self.errors("train")[self.settings.loss]

    def scores(self, part, quick=False):
        return {name: error.item() for name, error in self.errors(part).items()}

    def scored_on(self):
        return [self.data.price, *self.parts.values()]


class PricePredictor(Predictor):
    options = ("nodes", "edges")  # the options of the predict command that this task takes

    @torch.no_grad()
    def predict(self, nodes, edges):
        return pd.DataFrame({"price": self.model(*read_graph(nodes, edges)).numpy()}).reset_index(names="node")

    def answer(self, request):
        if not (request.nodes and request.edges):
            raise SettingError("Give nodes=<file> and edges=<file>.")
        table = self.predict(request.nodes, request.edges)
        return table, f"{len(table)} prices"


SPEC = TaskSpec(
    settings=PriceSettings,
    datasets={"town": read_town},
    metadata=PriceMetadata,
    model=PriceModel,
    training=PriceTask,
    predictor=PricePredictor,
    metrics=[Metric("mae", higher_is_better=False), Metric("mse", higher_is_better=False)],
)

if __name__ == "__main__":
    size, age = np.random.default_rng(0).normal(size=(2, 300))
    price = size + np.roll(size, 1) - 0.5 * age
    pd.DataFrame({"size": size, "age": age, "price": price}).to_csv("houses.csv", index=False)
    pd.DataFrame({"source": range(299), "target": range(1, 300)}).to_csv("streets.csv", index=False)
