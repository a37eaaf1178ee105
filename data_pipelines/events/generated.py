"""Built-in logs that need no download."""

import numpy as np

from data_pipelines.errors import DataError
from data_pipelines.events.log import MAX_EVENTS, EventLog, EventRows, new_log, numbers_as_names
from data_pipelines.events.times import TimeStyle

FRIENDS, LOYALTY, LIFETIME = 4, 0.6, 0.15
GENRE, FOCUS = 50, 0.8  # the items in a genre, and the share of a user's choices that start in their own
HITS = 10  # the appeal of the k-th most popular item is 1 / (k + HITS)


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


def tastes(users: int = 400, items: int = 600, events: int = 12_000, periods: int = 20) -> EventLog:
    """A bipartite log in which no pair repeats. Each user mostly picks from one genre, and prefers popular items.

    The log is the same for every seed. A snapshot is one unit of time.
    """
    if not (min(users, items) >= 10 and 8 <= periods <= events <= users * items // 4 <= MAX_EVENTS):
        raise DataError(
            "A generated log of tastes needs 10 users, 10 items and 8 periods or more, an event for each period, and "
            f"events for at most a quarter of its pairs, which may be up to {4 * MAX_EVENTS:,}."
        )
    random = np.random.default_rng(0)
    genres, item = max(items // GENRE, 2), np.arange(items)
    appeal, activity = 1 / (item + HITS), random.lognormal(0, 0.5, users)
    counts, chosen = random.multinomial(events, activity / activity.sum()).clip(max=items), []
    for user, count in enumerate(counts):
        liked = item % genres == user % genres
        chance = (1 - FOCUS) * appeal / appeal.sum() + FOCUS * liked * appeal / appeal[liked].sum()
        chosen.append(random.choice(items, count, replace=False, p=chance))
    source, time = np.arange(users).repeat(counts), periods * random.random(counts.sum())
    ends, features = numbers_as_names(np.stack([source, np.concatenate(chosen)])), np.zeros((len(time), 0), np.float32)
    rows = EventRows("The generated log", *ends, time[np.lexsort((time, source))], TimeStyle(False), features)
    return new_log(rows, 1, None, bipartite=True)
