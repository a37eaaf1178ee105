"""Names arms by what tells them apart: "GCN, 16 layers" for ``model=gcn model.num_layers=16``."""

from collections.abc import Mapping, Sequence
from typing import Any

from graphmamba.studies.reports.comparison import Arm, as_text, count_distinct, differing

MAX_FACTORS = 4
TELLING = ("model.name", "model.update", "model.history", "model.residual", "model.aggr", "model.num_layers")
CAPITALS = "gcn gat gin mlp gru appnp gcnii ggsnn gesn dcrnn stid tgcn tgn sdf jk"
SPELLINGS = {word: word.upper() for word in CAPITALS.split()} | {
    "graphmamba": "GraphMamba",
    "gatv2": "GATv2",
    "dyngesn": "DynGESN",
    "evolvegcn": "EvolveGCN",
    "edgebank": "EdgeBank",
    "lightgbm": "LightGBM",
    "mamba": "Mamba",
    "mamba2": "Mamba-2",
    "mamba3": "Mamba-3",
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


def name_arms(arms: list[Arm], warnings: list[str]) -> None:
    """Gives each arm its factors, its label and its name, and sorts the arms by the factors."""
    keys = sorted(differing(arms), key=lambda key: TELLING.index(key) if key in TELLING else len(TELLING))
    factors = keys if len(keys) <= MAX_FACTORS else _enough_to_tell(arms, keys)
    # An option that some models lack, and the others agree on, hides no difference.
    hidden = [
        key
        for key in keys
        if key not in factors
        and ("model.name" not in factors or len({repr(x.settings[key]) for x in arms if key in x.settings}) > 1)
    ]
    if hidden:
        warnings.append(f"Beside what their names show, the arms differ in {as_text(first_few(hidden, ', '))}.")
    for arm in arms:
        arm.factors = {key: arm.settings.get(key) for key in factors or ["model.name"]}
        arm.label = " ".join(f"{key.removesuffix('.name')}={as_text(value)}" for key, value in _stated(arm.factors))
    for arm, name in zip(arms, readable_names([arm.factors for arm in arms]), strict=True):
        arm.name = name
    arms.sort(key=lambda arm: [sort_key(value) for value in arm.factors.values()])


def sort_key(value: Any) -> tuple[bool, float, str]:
    """Sorts numbers by size, before all else by its spelling."""
    is_number = isinstance(value, int | float)
    return not is_number, value if is_number else 0, as_text(value)


def _enough_to_tell(arms: list[Arm], keys: list[str]) -> list[str]:
    chosen, most = keys[:1] if keys[0] in TELLING else [], count_distinct(arms, keys)
    while count_distinct(arms, chosen) < most:
        chosen.append(max(keys, key=lambda key: count_distinct(arms, [*chosen, key])))
    return chosen


def first_few(names: list[str], separator: str) -> str:
    return separator.join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")


def _stated(factors: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """An option of one model alone says nothing of another."""
    return [(key, value) for key, value in factors.items() if value is not None or "model.name" not in factors]


def readable_names(factors: Sequence[Mapping[str, Any]]) -> list[str]:
    """A name for each arm. If two would get the same, all keys and classes are written in full."""
    for brief in (True, False):
        names = [", ".join(_phrase(key, value, brief) for key, value in _stated(each)) for each in factors]
        if len(set(names)) == len(names):
            break
    return names


def _phrase(key: str, value: Any, brief: bool) -> str:
    if key in PHRASES and isinstance(value, str):
        return PHRASES[key].format(as_text(SPELLINGS.get(value, value.rpartition(".")[2] if brief else value)))
    if key in COUNTED and value is not None:
        return f"{as_text(value)} {COUNTED[key]}{'s' * (value != 1)}"
    noun = NOUNS.get(key, key.rpartition(".")[2].replace("_", " ")) if brief else key
    if isinstance(value, bool):
        return f"{'with' if value else 'without'} {noun}"
    return f"{noun} {'unset' if value is None else as_text(value)}"
