"""Each saved module can be called in a loop of one's own, with a loss of one's own."""

import torch
import torch.nn.functional as F
from torch_geometric.data import Data

import graphmamba
from data_pipelines.graphs.generated import communities


def validation_after(task, loss, steps=20):
    optimizer = torch.optim.Adam(task.model.parameters(), 0.01)
    for _ in range(steps):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
    with torch.no_grad():
        return task.eval().scores("val")


def test_nodes_are_learned_with_a_margin_loss():
    y = torch.arange(200) % 2
    x = torch.randn(200, 2) + 3 * y[:, None]
    task = graphmamba.build(Data(x, torch.randint(200, (2, 100)), y=y), hidden_channels=8)
    train = task.data.parts["train"]
    scores = validation_after(task, lambda: F.multi_margin_loss(task.model(task.inputs())[train], y[train]))
    assert scores["accuracy"] > 0.8


def test_links_are_learned_with_a_ranking_loss():
    graph = communities(200, 2000)
    task = graphmamba.build(Data(F.one_hot(graph.y).float(), graph.edge_index), task="link", hidden_channels=8)
    links = task.links.joined["train"]

    def loss():
        embeddings = task.model(task.inputs())
        others = torch.stack([links[0], torch.randint(200, links[0].shape)])
        return F.softplus(task.model.logits(embeddings, others) - task.model.logits(embeddings, links)).mean()

    before = validation_after(task, loss, steps=0)
    after = validation_after(task, loss)
    assert after["auroc"] > 0.65 and after != before


def test_graphs_are_learned_with_a_margin_loss():
    graphs = [Data(torch.randn(3, 1) + 3 * (k % 2), torch.tensor([[0], [1]]), y=k % 2) for k in range(60)]
    task = graphmamba.build(graphs, hidden_channels=8)
    train, y = task.data.parts["train"], task.data.y
    scores = validation_after(task, lambda: F.multi_margin_loss(task.model(task.inputs(train)), y[train]))
    assert scores["accuracy"] > 0.8
