"""Orders simultaneous events by the structure of the log, so that no random draw depends on a name."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from pandas.util import hash_array
from torch import Tensor

from data_pipelines.events.log import EventLog, Nodes

ROUNDS = 3


@dataclass(frozen=True)
class Reordered:
    """A log, and where each ``event`` and each ``node`` of the original one is in it."""

    log: EventLog
    event: Tensor
    node: Tensor


def by_structure(log: EventLog, settled: int) -> Reordered:
    """The events after the first ``settled`` have no say in the order of those, or in the numbers of their nodes.

    Events that nothing tells apart keep the order of the table's rows. Nodes are numbered as they first appear.
    """
    ends, time, nodes = log.ends.numpy(), log.time.numpy(), len(log.nodes)
    if (np.diff(time) > 0).all():
        return Reordered(log, torch.arange(len(time)), torch.arange(nodes))
    moment = np.searchsorted(time, time)
    colours = _colours(ends, moment, nodes)[ends]
    colours[:, :settled] = _colours(ends[:, :settled], moment[:settled], nodes)[ends[:, :settled]]
    given = np.arange(len(time)) if log.given is None else log.given
    order = np.lexsort((given, *log.features.numpy().T, *colours[::-1], moment))
    first = np.full(nodes, 2 * len(time))
    np.minimum.at(first, ends[:, order].T.flatten(), np.arange(2 * len(time)))
    listed = first.argsort(kind="stable")
    node, is_target = torch.from_numpy(listed.argsort()), log.nodes.is_target
    named = Nodes(tuple(log.nodes.names[x] for x in listed), None if is_target is None else is_target[listed])
    moved = replace(log, ends=node[log.ends[:, order]], features=log.features[order], nodes=named, given=given[order])
    return Reordered(moved, torch.from_numpy(order.argsort()), node)


def _colours(ends: np.ndarray, moment: np.ndarray, nodes: int) -> np.ndarray:
    """A hash of when each node sent and received, and of its partners' hashes (Weisfeiler and Leman, 1968)."""
    colours, when = np.zeros(nodes, np.uint64), hash_array(np.concatenate([2 * moment + 1, 2 * moment + 2]))
    for _ in range(ROUNDS):
        np.add.at(colours, ends.flatten(), hash_array(when + colours[ends[::-1].flatten()]))
        colours = hash_array(colours)
    return colours
