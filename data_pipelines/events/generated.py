"""A built-in log that needs no download."""

import numpy as np

from data_pipelines.errors import DataError
from data_pipelines.events.log import MAX_EVENTS, EventLog, EventRows, new_log, numbers_as_names
from data_pipelines.events.times import TimeStyle

FRIENDS, LOYALTY, LIFETIME = 4, 0.6, 0.15


def friendships(nodes: int = 300, events: int = 6000, periods: int = 20) -> EventLog:
    """Nodes join in turn and slowly fall silent. Each writes mostly to a few friends, and else to anyone lively.

    The log is the same for every seed. A snapshot is one unit of time.
    """
    if not (10 <= nodes <= events <= MAX_EVENTS and 8 <= periods <= events):
        raise DataError(
            f"A generated log needs 10 nodes or more, 8 periods or more, and from an event for each to {MAX_EVENTS:,}."
        )
    random = np.random.default_rng(0)

    def lively(time: np.ndarray) -> np.ndarray:
        joined = LIFETIME + (1 - LIFETIME) * time
        return (nodes * (joined - random.exponential(LIFETIME, time.shape) % joined)).astype(int)

    time = random.random(events)
    source = lively(time)
    friends = lively(np.tile(np.arange(nodes)[:, None] / nodes, FRIENDS))
    target = np.where(
        random.random(events) < LOYALTY, friends[source, random.integers(FRIENDS, size=events)], lively(time)
    )
    ends, features = numbers_as_names(np.stack([source, target])), np.zeros((events, 0), np.float32)
    return new_log(EventRows("The generated log", *ends, periods * time, TimeStyle(False), features), 1, None)
