"""Orders simultaneous events by the structure of the log, so that no random draw depends on a name."""

from dataclasses import replace

import numpy as np
import torch
from pandas.util import hash_array
from torch import Tensor

from data_pipelines.events.log import EventLog, Nodes

ROUNDS = 3


def by_structure(log: EventLog, settled: int) -> tuple[EventLog, Tensor, Tensor]:
    """The log in that order, and where each of its events and each of its nodes has gone.

    The events after the first ``settled`` have no say in the order of those, or in the numbers of their nodes.
    Events that nothing tells apart keep the order of the table's rows. Nodes are numbered as they first appear.
    """
    ends, time, nodes = log.ends.numpy(), log.time.numpy(), len(log.nodes)
    if (np.diff(time) > 0).all():
        return log, torch.arange(len(time)), torch.arange(nodes)
    moment = np.searchsorted(time, time)
    colours = _colours(ends, moment, nodes)[ends]
    colours[:, :settled] = _colours(ends[:, :settled], moment[:settled], nodes)[ends[:, :settled]]
    order = np.lexsort((log.given, *log.features.numpy().T, *colours[::-1], moment))
    first = np.full(nodes, 2 * len(time))
    np.minimum.at(first, ends[:, order].T.flatten(), np.arange(2 * len(time)))
    listed = first.argsort(kind="stable")
    node, is_target = torch.from_numpy(listed.argsort()), log.nodes.is_target
    named = Nodes(tuple(log.nodes.names[x] for x in listed), None if is_target is None else is_target[listed])
    log = replace(log, ends=node[log.ends[:, order]], features=log.features[order], nodes=named, given=log.given[order])
    return log, torch.from_numpy(order.argsort()), node


def _colours(ends: np.ndarray, moment: np.ndarray, nodes: int) -> np.ndarray:
    """A hash of when each node sent and received, and of its partners' hashes (Weisfeiler and Leman, 1968)."""
    colours, when = np.zeros(nodes, np.uint64), hash_array(np.concatenate([2 * moment + 1, 2 * moment + 2]))
    for _ in range(ROUNDS):
        np.add.at(colours, ends.flatten(), hash_array(when + colours[ends[::-1].flatten()]))
        colours = hash_array(colours)
    return colours


def changes(*columns: np.ndarray) -> np.ndarray:
    """Whether each row differs from the one before it, and so starts a run of ties. The first does."""
    changed = np.ones(len(columns[0]), bool)
    changed[1:] = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    return changed
