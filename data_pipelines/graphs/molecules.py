"""Molecules as graphs, through RDKit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from data_pipelines.errors import DataError, quote
from data_pipelines.graphs.collection import Graphs, offsets_from

# What is asked of each atom, and the answers that have a channel. Any other answer shares one more.
PROPERTIES = {
    "GetAtomicNum": (6, 7, 8, 16),
    "GetChiralTag": (0, 1),
    "GetTotalDegree": (1, 2, 3),
    "GetFormalCharge": (0, 1),
    "GetTotalNumHs": (0, 1, 2),
    "GetHybridization": (3, 4),
    "GetIsAromatic": (0,),
    "IsInRing": (0,),
}


def molecule_graphs(smiles: Sequence[str]) -> Graphs:
    """A node for each heavy atom, and an edge each way for each bond."""
    try:
        from rdkit import Chem, rdBase
    except ImportError as error:
        raise DataError("Reading molecules needs RDKit: pip install '.[molecules]' in a clone.") from error

    getters: list[Any] = [getattr(Chem.Atom, name) for name in PROPERTIES]
    atoms, bonds = [], []
    for text in tqdm(smiles, "Reading molecules", delay=2, mininterval=2, leave=False):
        with rdBase.BlockLogs():
            molecule = Chem.MolFromSmiles(text)
        if molecule is None:
            raise DataError(f"{quote(text)} is not a molecule in SMILES.")
        members = list(map(molecule.GetAtomWithIdx, range(molecule.GetNumAtoms())))
        atoms.append(np.array([list(map(get, members)) for get in getters], np.int8))
        bonds.append(np.array(Chem.GetAdjacencyMatrix(molecule).nonzero(), np.int32))

    channels = []
    for answers, known in zip(np.concatenate(atoms, 1), PROPERTIES.values(), strict=True):
        channels += [*(answers == value for value in known), ~np.isin(answers, known)]
    offsets = (offsets_from(torch.tensor([each.shape[1] for each in arrays])) for arrays in (atoms, bonds))
    return Graphs(torch.from_numpy(np.stack(channels, 1)).byte(), torch.from_numpy(np.concatenate(bonds, 1)), *offsets)
