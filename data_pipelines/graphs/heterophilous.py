"""Minesweeper and Tolokers, with their ten published splits (Platonov et al., 2023)."""

import numpy as np
import torch

from data_pipelines.downloads import RawFile, fetch, github_url
from data_pipelines.errors import DataError
from data_pipelines.graphs.labelled import LabelledGraph

COMMIT = "a431395582e929d88271309716bea4fe24ce6318"
SHA256 = {
    "minesweeper": "e664c8dacf1e8ac466c2c09ed4b237bd2c5541f47a6eae9c6092cb87f16412b3",
    "tolokers": "dacf3ac94cec53d03cd2adb5255c08b33dee1656c33ca8164a464bd9450a1667",
}
SPLITS = 10


def heterophilous(name: str, split: int | None = None, seed: int = 0) -> LabelledGraph:
    """Without ``split``, each seed takes the next one. Edges go both ways, as in the authors' code."""
    if split not in (None, *range(SPLITS)):
        raise DataError(f"{name} has the splits 0 to {SPLITS - 1}, not {split}.")
    url = github_url("yandex-research/heterophilous-graphs", COMMIT, f"data/{name}.npz")
    folder = fetch(f"heterophilous/{name}/raw", [RawFile(f"{name}.npz", url, SHA256[name])])
    with np.load(folder / f"{name}.npz") as file:
        arrays = {key: torch.from_numpy(array) for key, array in file.items()}

    index = seed % SPLITS if split is None else split
    parts = {part: arrays[f"{part}_masks"][index].nonzero()[:, 0] for part in ("train", "val", "test")}
    edges, y = arrays["edges"].T.long(), arrays["node_labels"].long()
    both_ways = torch.cat([edges, edges.flip(0)], 1)
    return LabelledGraph(arrays["node_features"].float(), both_ways, y, int(y.max()) + 1, parts)
