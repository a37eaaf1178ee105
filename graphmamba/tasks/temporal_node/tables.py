"""Turns a labeller's outputs into a table, as validation chose to serve them."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from data_pipelines.events.labels import NODE_HEADINGS
from data_pipelines.events.log import TimeStyle
from data_pipelines.series.user_edges import SOURCES, TARGETS
from data_pipelines.tables.reading import Sources
from graphmamba.tasks.events.snapshots.reading import table_options
from graphmamba.tasks.objective.outputs import label_table
from graphmamba.tasks.serving.predictor import Predictor
from graphmamba.tasks.temporal_node.earlier_labels import earlier_shares, read_earlier


class Served:
    """``labels`` is a table of the labels so far, and ``style`` how times were written in training."""

    def __init__(
        self, predictor: Predictor, labels: Sources | None, style: TimeStyle, reading: Mapping[str, Any]
    ) -> None:
        self._metadata, self._labels = predictor.model.metadata, None
        if (chosen := self._metadata.with_labels) is None:
            if labels is not None:
                warnings.warn(
                    "This model gained nothing from earlier labels on validation, and reads none.", stacklevel=4
                )
        elif labels is None:
            warnings.warn(
                f"The run's scores are of a blend with {chosen.blend.rule}. Give the labels so far as labels=. Without "
                'them, expect the scores in its row "without labels".',
                stacklevel=4,
            )
        else:
            source, target, format = table_options(predictor, reading)
            self._end, headings = {
                "label_share": ("node", [format.node_heading, *NODE_HEADINGS]),
                "source_share": ("source", [*format.node_columns[:1], source, *SOURCES, *NODE_HEADINGS]),
                "target_share": ("target", [target, *TARGETS]),
            }[chosen.blend.rule]
            named = [name for name in headings if isinstance(name, str)]
            self._labels = read_earlier(labels, named, format, style, self._metadata.classes)

    def table(self, asked: pd.DataFrame, outputs: Tensor, features: Callable[[], Tensor]) -> pd.DataFrame:
        """The columns of the predictions. ``features`` gives what a ridge regression reads.

        ``asked`` has each output's ``node``, or ``source`` and ``target``, and the ``time`` before which labels count.
        """
        metadata, outputs = self._metadata, outputs.float().cpu()
        serving, chosen = metadata.serving, metadata.with_labels
        if self._labels is not None:
            moments = asked[self._end].to_numpy(object), asked["time"].to_numpy(np.float64)
            shares = earlier_shares(*self._labels, moments, torch.tensor(chosen.prior))
            outputs, serving = chosen.blend.of(outputs.log_softmax(1), shares), chosen.serving
        return label_table(outputs, metadata, features, serving).set_axis(asked.index)
