"""DyGLib's evaluation: one negative for each event, of three kinds (Poursafaei et al., 2022)."""

from typing import NamedTuple

import numpy as np

from data_pipelines.events.splits import SplitLog

BATCH = 200  # events; a score is the mean over such batches
SEEDS = {"val": 0, "test": 2}  # the events of new nodes use the next number
KINDS = ("", "_historical", "_inductive", "_new_nodes")  # as the endings of the scores' names


class NegativeSamples(NamedTuple):
    """Some events of a log, each against one pair of nodes at the same time."""

    rows: np.ndarray
    source: np.ndarray
    target: np.ndarray


def batches(count: int) -> list[slice]:
    return [slice(start, start + BATCH) for start in range(0, count, BATCH)]


def draw_negatives(data: SplitLog, part: str, kind: str = "") -> NegativeSamples:
    """By default each event's source, with any target that is known by the end of its part. The draws are DyGLib's own.

    ``_new_nodes`` is the same for the events of nodes that training did not have, with targets from among those events.
    """
    if kind in ("_historical", "_inductive"):
        return _earlier_pairs(data, part, kind == "_inductive")
    ends, rows, pool = data.log.ends.numpy(), data.rows(part), data.known_ends(part)
    if kind:
        rows = rows[~np.isin(ends[:, rows], ends[:, data.rows("train")]).all(0)]
        pool = ends[:, rows]
    generator, drawn = np.random.RandomState(SEEDS[part] + bool(kind)), np.zeros(len(rows), int)
    sources, targets = map(np.unique, pool)
    for batch in batches(len(rows)):
        generator.randint(0, len(sources), len(rows[batch]))  # DyGLib draws sources too, and discards them
        drawn[batch] = generator.randint(0, len(targets), len(rows[batch]))
    return NegativeSamples(rows, ends[0, rows], targets[drawn])


def _earlier_pairs(data: SplitLog, part: str, inductive: bool) -> NegativeSamples:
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
    return NegativeSamples(rows, *np.divmod(np.concatenate(drawn), nodes))
