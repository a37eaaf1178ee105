"""The labels that nodes had so far, as a rule for the next ones."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

from data_pipelines.errors import DataError
from data_pipelines.events.log import TimeStyle, times_of
from data_pipelines.events.user_files import times_in
from data_pipelines.graphs.table_labels import LABEL_HEADINGS
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.kinds import categories_of
from data_pipelines.tables.node_columns import with_node_column
from data_pipelines.tables.reading import Sources, read_table
from data_pipelines.tables.table import listed, plain_spelling, quote
from data_pipelines.tables.time_columns import TIME_HEADINGS, beside

Moments = tuple[np.ndarray, np.ndarray]
"""Nodes, and a time for each."""


def earlier_shares(labelled: Moments, y: Tensor, asked: Moments, prior: Tensor) -> Tensor:
    """``[asked, classes]``: each class's share of a node's labels before a time. ``prior`` counts as one label."""
    owner = torch.from_numpy(pd.factorize(np.concatenate([labelled[0], asked[0]]))[0]).long() << 32
    moment = torch.from_numpy(np.unique(np.concatenate([labelled[1], asked[1]]), return_inverse=True)[1])
    stamps, order = (owner + moment)[: len(y)].sort()
    sums = F.pad(F.one_hot(y[order], len(prior)).cumsum(0), (0, 0, 1, 0))
    start, end = (torch.searchsorted(stamps, x[len(y) :]) for x in (owner, owner + moment))
    return F.normalize(sums[end] - sums[start] + prior, 1)


def read_earlier(
    labels: Sources, headings: Sequence[str], format: TableFormat, like: TimeStyle, classes: Sequence[str]
) -> tuple[Moments, Tensor]:
    """The names and times of a table's labels, and their places among a model's ``classes``.

    ``headings`` are those that the column of the names may have.
    """
    table = read_table(labels, replace(format, header_line=None), "labels", [*headings, *TIME_HEADINGS])
    table = with_node_column(table, format)
    node, label = table.find(headings), table.find(LABEL_HEADINGS)
    if node is None or label is None:
        raise DataError(f"{table.name} needs the headings {headings[0]}, time and label.")
    if not len(table):
        return (np.zeros(0, object), np.zeros(0)), torch.zeros(0, dtype=torch.long)
    time, style = times_in(table, (node, label), beside(table, format), like)
    (codes, names), (written, words) = table.names(node), categories_of(table, label)
    places = pd.Index(list(map(plain_spelling, classes))).get_indexer(pd.Index(list(map(plain_spelling, words))))
    if others := [quote(word) for word, place in zip(words, places, strict=True) if place < 0]:
        warnings.warn(f"{table.name}: the model has no class {listed(others)}, so that is no label.", stacklevel=3)
    y, time = np.append(places, -1)[written], times_of(time, style.dated, like.dated, table.name)
    return (np.array(names, dtype=object)[codes[y >= 0]], time[y >= 0]), torch.from_numpy(y[y >= 0])
