"""DyGLib's evaluation: one negative for each event, of three kinds (Poursafaei et al., 2022)."""

from dataclasses import dataclass

import numpy as np

from data_pipelines.events.split_log import SplitLog

BATCH = 200  # events; a score is the mean over such batches
SEEDS = {"val": 0, "test": 2}  # the events of new nodes use the next number


@dataclass(frozen=True)
class Contest:
    """Some events of a log, each against one pair of nodes at the same time."""

    rows: np.ndarray
    source: np.ndarray
    target: np.ndarray


def batches(count: int) -> list[slice]:
    return [slice(start, start + BATCH) for start in range(0, count, BATCH)]


def random_contest(data: SplitLog, part: str) -> Contest:
    """Each event's source, with any target that is known by the end of its part. The draws are DyGLib's own."""
    return _with_random_targets(data, data.rows(part), data.known_ends(part), SEEDS[part])


def new_node_contest(data: SplitLog, part: str) -> Contest:
    """The same for the events of nodes that training did not have, with targets from among those events."""
    ends, rows = data.log.ends.numpy(), data.rows(part)
    rows = rows[~np.isin(ends[:, rows], ends[:, data.rows("train")]).all(0)]
    return _with_random_targets(data, rows, ends[:, rows], SEEDS[part] + 1)


def _with_random_targets(data: SplitLog, rows: np.ndarray, pool: np.ndarray, seed: int) -> Contest:
    sources, generator, drawn = data.log.ends[0].numpy(), np.random.RandomState(seed), np.zeros(len(rows), int)
    choices, targets = len(np.unique(pool[0])), np.unique(pool[1])
    for batch in batches(len(rows)):
        generator.randint(0, choices, len(rows[batch]))  # DyGLib draws sources too, and discards them
        drawn[batch] = generator.randint(0, len(targets), len(rows[batch]))
    return Contest(rows, sources[rows], targets[drawn])


def earlier_pair_contest(data: SplitLog, part: str, inductive: bool) -> Contest:
    """Distinct pairs that had an event by the start of a batch, and have none during it.

    With ``inductive``, only those whose first event came after the previous part. Random pairs make up for any that
    are lacking. The rule is DyGLib's, but not the draws, which there depend on the order of a Python set.
    """
    (source, target), time, rows = data.log.ends.numpy(), data.log.time.numpy(), data.rows(part)
    nodes, generator = len(data.log.nodes), np.random.default_rng(SEEDS[part])
    keys, (sources, targets) = source * nodes + target, map(np.unique, data.known_ends(part))
    firsts = np.sort(np.unique(keys, return_index=True)[1])
    pairs, since = keys[firsts], time[firsts]
    observed = time[data.rows("train" if part == "val" else "val")[-1]]
    low, drawn = int(np.searchsorted(since, observed, "right")) if inductive else 0, []
    for batch in batches(len(rows)):
        size, (start, end) = len(rows[batch]), time[rows[batch][[0, -1]]]
        during = np.unique(keys[np.searchsorted(time, start) : np.searchsorted(time, end, "right")])
        choices = int(np.searchsorted(since, start, "right")) - low
        earlier = pairs[low + generator.choice(choices, min(size + len(during), choices), replace=False)]
        earlier = earlier[~np.isin(earlier, during)][:size]
        # Those of the batch come last, so they are taken only if a tiny log has hardly any others.
        others = generator.choice(sources, 4 * size) * nodes + generator.choice(targets, 4 * size)
        others = others[np.isin(others, keys[rows[batch]]).argsort(kind="stable")]
        drawn += [others[: size - len(earlier)], earlier]
    return Contest(rows, *np.divmod(np.concatenate(drawn), nodes))
