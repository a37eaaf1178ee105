"""Classes as a user would write them, in a file of their own."""

from pathlib import Path

import torch
from torch import nn
from torch_geometric.nn import GraphConv


class Average(nn.Module):
    """An update: an exponential moving average."""

    def __init__(self, channels, keep=0.5):
        super().__init__()
        self.linear, self.keep = nn.Linear(channels, channels), keep

    def forward(self, x, state):
        state, outputs = torch.zeros_like(x[:, 0]) if state is None else state, []
        for step in self.linear(x).unbind(1):
            state = self.keep * state + step
            outputs.append(state)
        return torch.stack(outputs, 1), state


class Neighbours(GraphConv):
    def __init__(self, channels):
        super().__init__(channels, channels, aggr="mean")


class Linear(nn.Module):
    def __init__(self, in_channels, out_channels, bias=True):
        super().__init__()
        self.linear = nn.Linear(in_channels, out_channels, bias)

    def forward(self, x, edge_index, edge_weight):
        return self.linear(x)


class Broken(Linear):
    """Fails in training while a file named ``broken`` lies in the current folder, after its first epoch."""

    calls = 0

    def forward(self, x, edge_index, edge_weight):
        self.calls += self.training
        if self.calls > 1 and Path("broken").exists():
            raise ZeroDivisionError("<b>it broke</b>")
        return self.linear(x)
