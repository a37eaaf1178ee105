"""The labels that nodes had so far, as a rule for the next ones, and tables of predictions that use it."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

from data_pipelines.events.labels import LabelFile
from data_pipelines.events.times import TimeStyle
from data_pipelines.tables.reading import Sources
from graphmamba.tasks.events.stream import log_options
from graphmamba.tasks.objective.outputs import label_table
from graphmamba.tasks.serving.predictor import Predictor

RULE_ENDS = {"label_share": "node", "source_share": "source", "target_share": "target"}


def earlier_shares(labelled: tuple[Any, Any, Tensor], nodes: Any, times: Any, prior: Tensor) -> Tensor:
    """``[nodes, classes]``: each class's share of a node's labels before its time. ``prior`` counts as one label.

    ``labelled`` has each label's node, time and class.
    """
    y = labelled[2]
    owner = torch.from_numpy(pd.factorize(np.concatenate([labelled[0], nodes]))[0]).long() << 32
    moment = torch.from_numpy(np.unique(np.concatenate([labelled[1], times]), return_inverse=True)[1])
    stamps, order = (owner + moment)[: len(y)].sort()
    sums = F.pad(F.one_hot(y[order], len(prior)).cumsum(0), (0, 0, 1, 0))
    start, end = (torch.searchsorted(stamps, x[len(y) :]) for x in (owner, owner + moment))
    return F.normalize(sums[end] - sums[start] + prior, 1)


class LabelPredictions:
    """Turns a labeller's outputs into a table, as validation chose to serve them.

    ``labels`` is a table of the labels so far, and ``style`` how times were written in training.
    """

    def __init__(
        self, predictor: Predictor, labels: Sources | None, style: TimeStyle, reading: Mapping[str, Any]
    ) -> None:
        self._metadata, self._earlier = predictor.model.metadata, None
        source, target, _, format = log_options(predictor, reading)
        if (chosen := self._metadata.with_labels) is None and labels is not None:
            warnings.warn("This model gained nothing from earlier labels on validation, and reads none.", stacklevel=4)
        elif chosen is not None and labels is None:
            warnings.warn(
                f"The run's scores are of a blend with {chosen.blend.rule}. Give the labels so far as labels=. Without "
                'them, expect the scores in its row "without labels".',
                stacklevel=4,
            )
        elif labels is not None:
            self._end, file = RULE_ENDS[chosen.blend.rule], LabelFile(labels, format, ends=(source, target))
            self._earlier = file.so_far(self._end, style, self._metadata.classes)

    def table(self, asked: pd.DataFrame, time: Any, outputs: Tensor, features: Callable[[], Tensor]) -> pd.DataFrame:
        """``asked``, which names each output's ``node``, or ``source`` and ``target``, with the predictions.

        The labels before ``time`` count. ``features`` gives what a ridge regression reads.
        """
        outputs, chosen = outputs.float().cpu(), self._metadata.with_labels
        if self._earlier is None:
            return asked.join(label_table(outputs, self._metadata, features))
        nodes, times = asked[self._end].to_numpy(object), np.full(len(asked), time, np.float64)
        shares = earlier_shares(self._earlier, nodes, times, torch.tensor(chosen.prior))
        outputs = chosen.blend.of(outputs.log_softmax(1), shares)
        return asked.join(label_table(outputs, self._metadata, features, chosen.serving))
