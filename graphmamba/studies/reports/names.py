"""Names of arms for a reader: "GCN, 16 layers" for ``model=gcn model.num_layers=16``."""

from collections.abc import Mapping, Sequence
from typing import Any

from graphmamba.studies.reports.comparison import shown

CAPITALS = "gcn gat gin mlp gru appnp gcnii ggsnn gesn dcrnn stid tgcn tgn sdf jk"
SPELLINGS = {word: word.upper() for word in CAPITALS.split()} | {
    "graphmamba": "GraphMamba",
    "gatv2": "GATv2",
    "dyngesn": "DynGESN",
    "evolvegcn": "EvolveGCN",
    "edgebank": "EdgeBank",
    "lightgbm": "LightGBM",
    "mamba": "Mamba",
    "mamba_reset": "memoryless Mamba",
    "mamba_fixed": "non-selective Mamba",
    "res": "skip",
    "none": "no",
}
PHRASES = {
    "model.name": "{}",
    "model.update": "{} update",
    "model.aggr": "{} aggregation",
    "model.history": "{} history",
    "model.residual": "{} residual",
    "model.norm": "{} norm",
}
COUNTED = {"model.num_layers": "layer", "model.num_hops": "hop", "model.hidden_channels": "channel"}
NOUNS = {"optimizer.lr": "learning rate", "optimizer.name": "optimizer", "dataset.lookback": "look-back"}


def readable(factors: Sequence[Mapping[str, Any]]) -> list[str]:
    """A name for each arm. If two would get the same, all keys and classes are written in full."""
    for brief in (True, False):
        # An option of one model alone says nothing of another.
        kept = ({key: x for key, x in each.items() if x is not None or "model.name" not in each} for each in factors)
        names = [", ".join(_phrase(key, x, brief) for key, x in each.items()) for each in kept]
        if len(set(names)) == len(names):
            break
    return names


def _phrase(key: str, value: Any, brief: bool) -> str:
    if key in PHRASES and isinstance(value, str):
        return PHRASES[key].format(shown(SPELLINGS.get(value, value.rpartition(".")[2] if brief else value)))
    if key in COUNTED and value is not None:
        return f"{shown(value)} {COUNTED[key]}{'s' * (value != 1)}"
    noun = NOUNS.get(key, key.rpartition(".")[2].replace("_", " ")) if brief else key
    if isinstance(value, bool):
        return f"{'with' if value else 'without'} {noun}"
    return f"{noun} {'unset' if value is None else shown(value)}"
