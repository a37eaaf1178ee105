"""The published benchmarks of static graphs. Those with several splits take the next one for each seed."""

from collections.abc import Mapping
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from data_pipelines.downloads import RawFile, fetch, github_url
from data_pipelines.errors import DataError
from data_pipelines.graphs.collection import Graphs, LabelledGraphs, offsets_from
from data_pipelines.graphs.labelled import LabelledGraph
from data_pipelines.graphs.splits import PARTS, fold_split, shuffled

SPLITS = 10
# The files are pickles, so none is opened before its hash is found to be the published one.
PLANETOID = {
    "Cora": {
        "x": "23cfa55d91c6f624233f5eb7b6e3f141f1bd2b2ae39608a63cf5d084bb27baab",
        "tx": "b9afbaa4a400df991f6f02ef677e1e44da55ffc04801fd02f9e673987829226a",
        "allx": "9419ba2f26f5c35243db64aba110e0f35a04851609e0dc5433450676ca6b8543",
        "y": "94465c14eb53e04ca262198dcbb2521ee8af60fb3f3d546cd6ca24a511b0e7d1",
        "ty": "41f5ac76596a1699cc33f53084a2419e92961c42bb75f36fc38e616d348532ad",
        "ally": "2b998f5cc7fedc86e7f97ca2498f47a1ffc1462c29e2d578b23bf3f62b6e7d71",
        "graph": "58f13302f39dde8852dad6fe6d15b89b077b6d7f837626bce671ef80344b383d",
        "test.index": "297ce89af2b51a6a194181c7dbe1796c6a1cf9cd9349a88383b1b1e227867875",
    },
    "CiteSeer": {
        "x": "d20de19150741e555de0ed037195630fc194114ebc7fd72ced62810148aa22f6",
        "tx": "539a8906a2da97628d212f2fdd668c109a8b3f0d36574b59e5d3fd5b5303da21",
        "allx": "2ac30345d95c9ec933a817ee0bdd6a5f077f8c184a20e696910192d534414668",
        "y": "8ba87e515d8e3ee3cf52f6d2c5b86aa73f11ecad825a808455209ec26cd54924",
        "ty": "55e5bd1ba1e733a04598753ad1a8d57957f4b8f89e74519f41f4f4938767e4ce",
        "ally": "f704b2d986dde6c2669934de1f3ae5696a6cf9455c0f6b2646a2d135ea0a1c95",
        "graph": "d79a4ef9d3e7169aee8946145f6b7306e35bc79bffad26346cfb94e10e9912a7",
        "test.index": "2af990671580b6b2df5d158d1038f8292e30c9cd821b5453f399659b25b723d4",
    },
    "PubMed": {
        "x": "fbe9cb5c47200d1b7769a26e579be3b7130b556831f9d850e77c4c74f2599b33",
        "tx": "4eb5f5d0f30f26497eb0ac6ac9719d09c67e284f1ed0385c93f3ef27a671da3d",
        "y": "e6c807633307a07ed659249006536a147c7999c797f11a2560752990181b41b3",
        "ty": "ee2e0d4819d9fbcc403689c3bf2e49face401b605932f093bc58ab6461130fdd",
        "ally": "0c37bbe3b5014ec365e9d393cf4791925e5ed94fb194305d74f064a8d7b50f0e",
        "graph": "5b89f0036ca22909471f1e6558eb42fa06e0c730a577bde5b058b40638f81dc9",
        "test.index": "b101d421688bbaecbd82e8a18f1e282378d6830f3a37666f28ebc47f844341b5",
        "allx": "508e538e2abdccdd54c4d3e9f49d638b4af7107d85845f66ddea5a5152658b7e",
    },
}
HETEROPHILOUS = {
    "minesweeper": "e664c8dacf1e8ac466c2c09ed4b237bd2c5541f47a6eae9c6092cb87f16412b3",
    "tolokers": "dacf3ac94cec53d03cd2adb5255c08b33dee1656c33ca8164a464bd9450a1667",
}
# These are PyG's addresses and folders. They name a branch, so there is no hash to check.
NPZ = {
    "coauthor_cs": ("coauthor/CS/raw", "shchur/gnn-benchmark", "data/npz", "ms_academic_cs.npz"),
    "cora_full": ("cora_full/cora/raw", "abojchevski/graph2gauss", "data", "cora.npz"),
}
# The TU collection's own archives have no fixed version. These repositories hold its files unchanged.
TU_PLACES = {
    "MUTAG": ("jajupmochi/graphkit-learn", "b890a22f137178188af88be1373bfdf0d5046d34", "datasets/MUTAG"),
    "PROTEINS": ("cszhangzhen/HGP-SL", "67606364e91f2c556c985d8bb22bb444e2d3de26", "data/PROTEINS/raw"),
}
TU = {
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


def planetoid(name: str) -> LabelledGraph:
    """Cora, CiteSeer and PubMed with their public splits (Yang, Cohen and Salakhutdinov, 2016)."""
    from torch_geometric.io import read_planetoid_data

    files = {f"ind.{name.lower()}.{ending}": sha256 for ending, sha256 in PLANETOID[name].items()}
    place = "kimiyoung/planetoid", "af6abf468a772cc055bec88c52e4d6f51b7c37e3", "data"
    data = read_planetoid_data(str(_from_github(f"planetoid/{name}/raw", *place, files)), name)
    parts = {part: data[f"{part}_mask"].nonzero()[:, 0] for part in PARTS}
    return LabelledGraph(data.x, data.edge_index, data.y, int(data.y.max()) + 1, parts, unit_rows=True)


def heterophilous(name: str, split: int | None = None, seed: int = 0) -> LabelledGraph:
    """Minesweeper and Tolokers (Platonov et al., 2023). Edges go both ways, as in the authors' code."""
    index = _chosen(name, "splits", split, seed)
    place = "yandex-research/heterophilous-graphs", "a431395582e929d88271309716bea4fe24ce6318", "data"
    folder = _from_github(f"heterophilous/{name}/raw", *place, {f"{name}.npz": HETEROPHILOUS[name]})
    with np.load(folder / f"{name}.npz") as file:
        arrays = {key: torch.from_numpy(array) for key, array in file.items()}
    parts = {part: arrays[f"{part}_masks"][index].nonzero()[:, 0] for part in PARTS}
    edges, y = arrays["edges"].T.long(), arrays["node_labels"].long()
    both_ways = torch.cat([edges, edges.flip(0)], 1)
    return LabelledGraph(arrays["node_features"].float(), both_ways, y, int(y.max()) + 1, parts)


def npz_graph(name: str, split: int | None = None, seed: int = 0) -> LabelledGraph:
    """Coauthor CS (Shchur et al., 2018) and CoraFull (Bojchevski and Günnemann, 2018).

    The nodes are split 0.5 / 5 / 94.5 %, as in the SDF paper. ``split`` seeds the draw; None takes the run's seed.
    """
    from torch_geometric.io import read_npz

    folder, repository, place, file = NPZ[name]
    path = _from_github(folder, repository, "master", place, {file: None}) / file
    try:
        data = read_npz(str(path))
    except (BadZipFile, EOFError, KeyError, ValueError) as error:
        raise DataError(f"{path} is damaged. Delete it to have it downloaded again.") from error
    nodes = len(data.y)
    parts = shuffled(nodes, seed if split is None else split).tensor_split([nodes * 5 // 1000, nodes * 55 // 1000])
    return LabelledGraph(
        data.x, data.edge_index, data.y, int(data.y.max()) + 1, dict(zip(PARTS, parts, strict=True)), unit_rows=True
    )


def tu_graphs(name: str, fold: int | None = None, seed: int = 0) -> LabelledGraphs:
    """MUTAG and PROTEINS (Morris et al., 2020), in stratified folds. The features are the nodes' types, one-hot."""
    fold = _chosen(name, "folds", fold, seed)
    files = {f"{name}_{kind}.txt": sha256 for kind, sha256 in TU[name].items()}
    folder = _from_github(f"tu/{name}/raw", *TU_PLACES[name], files)

    def read(kind: str) -> Tensor:
        return torch.from_numpy(np.loadtxt(folder / f"{name}_{kind}.txt", np.int64, delimiter=","))

    owner, edges = read("graph_indicator") - 1, read("A").T - 1
    edges = edges[:, owner[edges[0]].argsort(stable=True)]
    node_offsets, edge_owner = offsets_from(owner.bincount()), owner[edges[0]]
    types, y = (read(kind).unique(return_inverse=True)[1] for kind in ("node_labels", "graph_labels"))
    edge_offsets = offsets_from(edge_owner.bincount(minlength=len(y)))
    graphs = Graphs(F.one_hot(types).byte(), edges - node_offsets[edge_owner], node_offsets, edge_offsets)
    return LabelledGraphs(graphs, y, int(y.max()) + 1, fold_split(y, fold, SPLITS))


def _chosen(name: str, what: str, number: int | None, seed: int) -> int:
    if number not in (None, *range(SPLITS)):
        raise DataError(f"{name} has the {what} 0 to {SPLITS - 1}, not {number}.")
    return seed % SPLITS if number is None else number


def _from_github(folder: str, repository: str, commit: str, place: str, hashes: Mapping[str, str | None]) -> Path:
    files = [RawFile(name, github_url(repository, commit, f"{place}/{name}"), x) for name, x in hashes.items()]
    return fetch(folder, files)
