"""Coauthor CS (Shchur et al., 2018) and CoraFull (Bojchevski and Günnemann, 2018), split at random."""

from zipfile import BadZipFile

from data_pipelines.downloads import RawFile, fetch, github_url
from data_pipelines.errors import DataError
from data_pipelines.graphs.labelled import LabelledGraph
from data_pipelines.graphs.splits import PARTS, shuffled

# These are PyG's addresses and folders. They name a branch, so there is no hash to check.
FILES = {
    "coauthor_cs": ("coauthor/CS/raw", "shchur/gnn-benchmark", "data/npz", "ms_academic_cs.npz"),
    "cora_full": ("cora_full/cora/raw", "abojchevski/graph2gauss", "data", "cora.npz"),
}


def npz_graph(name: str, split: int | None = None, seed: int = 0) -> LabelledGraph:
    """0.5 / 5 / 94.5 % of the nodes, as in the SDF paper. ``split`` seeds the draw; None takes the run's seed."""
    from torch_geometric.io import read_npz

    folder, repository, place, file = FILES[name]
    path = fetch(folder, [RawFile(file, github_url(repository, "master", f"{place}/{file}"), None)]) / file
    try:
        data = read_npz(str(path))
    except (BadZipFile, EOFError, KeyError, ValueError) as error:
        raise DataError(f"{path} is damaged. Delete it to have it downloaded again.") from error
    nodes = len(data.y)
    parts = shuffled(nodes, seed if split is None else split).tensor_split([nodes * 5 // 1000, nodes * 55 // 1000])
    return LabelledGraph(
        data.x, data.edge_index, data.y, int(data.y.max()) + 1, dict(zip(PARTS, parts, strict=True)), unit_rows=True
    )
