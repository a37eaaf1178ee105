"""What the explanations of all tasks share: the choice of nodes, the tables and the picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from torch import Tensor

from data_pipelines.errors import did_you_mean
from data_pipelines.tables.writing import write_table
from graphmamba.errors import SettingError
from graphmamba.models.explanation import AttentionWeights
from graphmamba.tasks.serving.figures import saved_figure
from graphmamba.tasks.serving.predictor import Request

MAX_NODES = 1000  # in one call, since each takes a backward pass through the whole graph
TOP, PANELS = 10, 4


@dataclass(frozen=True)
class ExplanationTables:
    influence: pd.DataFrame
    delta: pd.DataFrame
    attention: pd.DataFrame


def wants_explanation(request: Request) -> bool:
    if request.explain is None and (request.explain_nodes is not None or request.top):
        raise SettingError("For this task, top= or explain_nodes= goes with explain=<file>.")
    return request.explain is not None


def places_of(known: Sequence[object], nodes: Sequence[object] | None) -> list[int]:
    """Where the ``nodes`` to explain stand among the ``known`` ones. None is all."""
    known_names = list(map(str, known))
    names = known_names if nodes is None else [*dict.fromkeys(map(str, [nodes] if isinstance(nodes, str) else nodes))]
    if not 0 < len(names) <= MAX_NODES:
        raise SettingError(
            f"From 1 to {MAX_NODES:,} nodes can be explained at once, not {len(names):,}. Name them with "
            '"explain_nodes=[a,b]", or in Python with nodes=.'
        )
    places = pd.Index(known_names).get_indexer(pd.Index(names)).tolist()
    if -1 in places:
        name = names[places.index(-1)]
        raise SettingError(f'There is no node "{name}" to explain.{did_you_mean(name, known_names)}')
    return places


def largest(influence: Tensor, top: int) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
    """The indices and the values of the ``top`` entries that are furthest from zero, and not zero."""
    flat = influence.flatten().cpu()
    places = flat.abs().topk(min(top, int(flat.count_nonzero()))).indices
    return np.unravel_index(places.numpy(), influence.shape), flat[places].numpy()


def step_size_table(layers: list[Tensor], names: Sequence[object], steps: pd.Index) -> pd.DataFrame:
    """From ``[names, steps]`` for each layer. A layer has the last of ``steps``, whose name is that of their column."""
    columns, tables = ["layer", "node", str(steps.name)], []
    for layer, sizes in enumerate(layers):
        index = pd.MultiIndex.from_product([[layer], names, steps[-sizes.shape[1] :]], names=columns)
        tables.append(index.to_frame(index=False).assign(delta=sizes.flatten().cpu().numpy()))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=[*columns, "delta"])


def attention_table(
    layers: list[AttentionWeights], names: np.ndarray, steps: pd.Index, chosen: list[int]
) -> pd.DataFrame:
    columns, tables = ["layer", "node", "source", str(steps.name), "weight"], []
    for layer, weights in enumerate(layers):
        (source, node), step, weight = (x.cpu().numpy() for x in weights)
        values = layer, names[node], names[source], steps[step], weight.mean(1)
        tables.append(pd.DataFrame(dict(zip(columns, values, strict=True)))[np.isin(node, chosen)])
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=columns)


def write_explanation(found: ExplanationTables, request: Request, bars: pd.DataFrame, title: str, unit: str) -> None:
    """The picture has a panel for each of the first nodes in ``bars``, whose rows have a ``label`` too."""
    beside = request.beside_explain
    write_table(found.influence, str(request.explain))
    for name in ("delta", "attention"):
        if len(table := getattr(found, name)):
            write_table(table, beside[name])
    nodes = bars["node"].unique()[:PANELS]
    with saved_figure(Path(beside["picture"]).expanduser(), 1 + 2.4 * max(len(nodes), 1)) as figure:
        for axes, node in zip(figure.subplots(max(len(nodes), 1), squeeze=False)[:, 0], nodes, strict=False):
            rows = bars[bars["node"] == node].head(TOP)[::-1]
            colours = np.where(rows["influence"] > 0, "tab:orange", "tab:blue")
            axes.barh(range(len(rows)), rows["influence"], tick_label=rows["label"].tolist(), color=colours)
            axes.axvline(0, color="0.35", linewidth=0.8)
            axes.set_title(str(node), loc="left", fontsize="medium")
        figure.suptitle(title)
        figure.supxlabel(unit, size="medium")
