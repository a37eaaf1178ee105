"""Peptides-func, of the Long Range Graph Benchmark (Dwivedi et al., 2022), with its published split."""

import hashlib
import json
import pickle
from contextlib import suppress
from dataclasses import fields

import pandas as pd
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from data_pipelines.downloads import RawFile, cache_folder, fetch, is_provided
from data_pipelines.graphs.collection import Graphs, LabelledGraphs
from data_pipelines.graphs.molecules import PROPERTIES, molecule_graphs
from data_pipelines.graphs.splits import PARTS

FOLDER = "peptides_func"
TABLE = RawFile(
    "peptide_multi_class_dataset.csv.gz",
    "https://www.dropbox.com/s/ol2v01usvaxbsr8/peptide_multi_class_dataset.csv.gz?dl=1",
    "e314f7dfb1ac46ef83fe5f5aa4fe502ad4527da633b64e6b997cb0c452511de3",
)
SPLIT = RawFile(
    "splits_random_stratified_peptide.pickle",
    "https://www.dropbox.com/s/j4zcnx2eipuo0xz/splits_random_stratified_peptide.pickle?dl=1",
    "md5:5a0114bdadc80b94fc7ae974f13ef061",
)
SPLIT_AS_JSON = RawFile(
    "splits_random_stratified_peptide.json",
    "a JSON copy of the published split",
    "664f85e36aacf243becf369ea60884c1033cf86f3448549deb6e7617595c86d3",
)


def peptides_func() -> LabelledGraphs:
    table = pd.read_csv(fetch(FOLDER, [TABLE]) / TABLE.name)
    if is_provided(FOLDER, [SPLIT_AS_JSON]):
        split = json.loads((fetch(FOLDER, [SPLIT_AS_JSON]) / SPLIT_AS_JSON.name).read_bytes())
    else:  # the pickle is opened only once its hash is found to be the published one
        split = pickle.loads((fetch(FOLDER, [SPLIT]) / SPLIT.name).read_bytes())
    y = torch.tensor(list(map(json.loads, table["labels"]))).float()
    parts = {part: torch.tensor(split[part]) for part in PARTS}
    return LabelledGraphs(_cached_graphs(table["smiles"].tolist()), y, y.shape[1], parts)


def _cached_graphs(smiles: list[str]) -> Graphs:
    """Reading the molecules takes half a minute, so they are kept in the cache folder, if it can be written."""
    digest = hashlib.sha256(repr((PROPERTIES, smiles)).encode()).hexdigest()[:12]
    path = cache_folder() / FOLDER / f"graphs-{digest}.safetensors"
    with suppress(OSError, SafetensorError):
        return Graphs(**load_file(path))
    graphs = molecule_graphs(smiles)
    with suppress(OSError, SafetensorError):
        path.parent.mkdir(parents=True, exist_ok=True)
        save_file({x.name: getattr(graphs, x.name) for x in fields(graphs) if x.default is not None}, path)
    return graphs
