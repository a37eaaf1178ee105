"""Trains on chunks of a log in their order, with the state carried from each to the next."""

from itertools import pairwise

import torch

from data_pipelines.events.sequence import Events
from graphmamba.tasks.events.continuous.ledger import Answers
from graphmamba.tasks.events.continuous.network import PairNetwork
from graphmamba.tasks.events.continuous.replay import CHUNK, NO_QUERIES

LEAST_STEPS = 8  # in an epoch, however short the log
MEASURED = 20_000  # events on which the features' scaling is measured, at most


def chunks_of(events: Events, length: int) -> list[slice]:
    """Simultaneous events stay in one chunk."""
    length, ends = min(length, max(len(events) // LEAST_STEPS, 1)), [0]
    while ends[-1] < len(events):
        ends.append(events.end_of_time(ends[-1] + length))
    return [slice(*pair) for pair in pairwise(ends)]


def measure(network: PairNetwork, events: Events) -> None:
    """Scales the network's features by those of events from all of the training period."""
    ledger, stride, found = network.start(), len(events) // MEASURED + 1, []
    for rows in chunks_of(events, CHUNK):
        before = ledger.read(events[rows], NO_QUERIES)[0].before
        found.append(before[torch.arange(0, len(before.places), stride)])
    network.measure(Answers(torch.cat([x.features for x in found]), torch.cat([x.places for x in found])))
