"""MUTAG and PROTEINS from the TU collection (Morris et al., 2020), in ten stratified folds."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from data_pipelines.downloads import RawFile, fetch, github_url
from data_pipelines.errors import DataError
from data_pipelines.graphs.collection import Graphs, LabelledGraphs, offsets_from
from data_pipelines.graphs.splits import fold_split

FOLDS = 10
# The collection's own archives have no fixed version. These repositories hold its files unchanged.
PLACES = {
    "MUTAG": ("jajupmochi/graphkit-learn", "b890a22f137178188af88be1373bfdf0d5046d34", "datasets/MUTAG"),
    "PROTEINS": ("cszhangzhen/HGP-SL", "67606364e91f2c556c985d8bb22bb444e2d3de26", "data/PROTEINS/raw"),
}
SHA256 = {
    "MUTAG": {
        "A": "d9656ca7493f3445d737c711710bb36fd432dddd1c0ea32e1d4713c86ebd28e2",
        "graph_indicator": "7d520a4d6c7961c0cdeabe076d8fe27e795b6d373485c9a2b744987e560a2056",
        "graph_labels": "a1518ea39ba3426bd42f57396b9c4baffe68e9adc718caeeab0119c6591a5f2c",
        "node_labels": "678f429965490e84dd27713017538c995fc05d1621beac910848b600015ee863",
    },
    "PROTEINS": {
        "A": "4c4b33e272fc95cac6d27ed6d5d12b9a852c8610e91fff59f8f0dbdd5a20df67",
        "graph_indicator": "8d4ff1e852a5c28561e9bffb44cf9490bc552b13a3b6156dd12dc7f44e9afc4a",
        "graph_labels": "c0ef9810c440775252872318d0c8adc385588e14bc4c47a2c34aa96ee3c7cdcd",
        "node_labels": "f758e8ad3d6e3c026b50833d75f6f90735b94eb3345e4243707f495ca8afea8d",
    },
}


def tu_graphs(name: str, fold: int | None = None, seed: int = 0) -> LabelledGraphs:
    """The features are the nodes' types, one-hot. Without ``fold``, each seed takes the next one."""
    if fold not in (None, *range(FOLDS)):
        raise DataError(f"{name} has the folds 0 to {FOLDS - 1}, not {fold}.")
    repository, commit, place = PLACES[name]
    files = [
        RawFile(f"{name}_{kind}.txt", github_url(repository, commit, f"{place}/{name}_{kind}.txt"), sha256)
        for kind, sha256 in SHA256[name].items()
    ]
    folder = fetch(f"tu/{name}/raw", files)

    def read(kind: str) -> Tensor:
        return torch.from_numpy(np.loadtxt(folder / f"{name}_{kind}.txt", np.int64, delimiter=","))

    owner, edges = read("graph_indicator") - 1, read("A").T - 1
    edges = edges[:, owner[edges[0]].argsort(stable=True)]
    node_offsets, edge_owner = offsets_from(owner.bincount()), owner[edges[0]]
    types, y = (read(kind).unique(return_inverse=True)[1] for kind in ("node_labels", "graph_labels"))
    edge_offsets = offsets_from(edge_owner.bincount(minlength=len(y)))
    graphs = Graphs(F.one_hot(types).byte(), edges - node_offsets[edge_owner], node_offsets, edge_offsets)
    return LabelledGraphs(graphs, y, int(y.max()) + 1, fold_split(y, seed % FOLDS if fold is None else fold, FOLDS))
