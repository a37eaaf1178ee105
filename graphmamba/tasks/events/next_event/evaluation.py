"""The two protocols: each event against one negative, and its rank among many."""

from collections.abc import Iterator

import numpy as np
from scipy.stats import rankdata

from data_pipelines.events.sequence import Queries
from data_pipelines.events.split_log import PARTS, SplitLog
from data_pipelines.graphs.splits import shuffled
from graphmamba.tasks.events.continuous.replay import Replay
from graphmamba.tasks.events.next_event.negatives import BATCH, Contest

BLOCK = 1 << 20  # candidates at once
Scores = dict[str, float]


def contest_scores(data: SplitLog, replay: Replay, contests: list[Contest]) -> list[np.ndarray]:
    """For each contest, ``[scorer's columns, 2, events]``: the scores of its events, and of their negatives."""
    (source, target), time = data.log.ends.numpy(), data.log.time.numpy()
    rows = np.unique(np.concatenate([contest.rows for contest in contests]))
    parts = [Contest(rows, source[rows], target[rows]), *contests]
    at, source, target = (np.concatenate([getattr(x, key) for x in parts]) for key in ("rows", "source", "target"))
    order = np.lexsort((source, at))
    scores = replay.ask(Queries(source, target, time[at])[order])[0].numpy()[order.argsort()].T
    true, *false = np.split(scores, np.cumsum([len(part.rows) for part in parts[:-1]]), 1)
    return [np.stack([true[:, np.searchsorted(rows, x.rows)], y], 1) for x, y in zip(contests, false, strict=True)]


def batch_means(scores: np.ndarray) -> Scores:
    """Average precision and AUROC of ``[2, events]`` scores, as means over batches. Equal scores share a threshold."""
    whole, found = scores.shape[1] // BATCH * BATCH, []
    for true, false in (scores[:, :whole].reshape(2, -1, BATCH), scores[:, None, whole:]):
        if true.size:
            size, both = true.shape[1], np.concatenate([true, false], 1)
            precision = rankdata(-true, "max", axis=1) / rankdata(-both, "max", axis=1)[:, :size]
            auroc = (rankdata(both, axis=1)[:, :size].mean(1) - (size + 1) / 2) / size
            found.append(np.stack([precision.mean(1), auroc]))
    return dict(zip(("average_precision", "auroc"), np.concatenate(found, 1).mean(1).tolist(), strict=True))


def rankable(data: SplitLog, part: str) -> np.ndarray:
    rows = data.rows(part)
    return rows if data.negatives is None else np.intersect1d(rows, data.negatives[0].unique_consecutive().numpy())


def sample_of(rows: np.ndarray, most: int | None) -> np.ndarray:
    """The same rows for every model and seed."""
    return np.sort(rows[shuffled(len(rows), 0)[:most].numpy()])


def rank_scores(data: SplitLog, replay: Replay, rows: np.ndarray, loops: bool) -> list[Scores]:
    """For each of the scorer's columns, how the targets of the events ``rows`` rank. Ties take the middle rank.

    A pair is repeated if it had met before, either way round. ``new_only`` ranks a new pair among new pairs alone.
    """
    (source, _), time = data.log.ends.numpy(), data.log.time.numpy()
    among_all, among_new, repeated = [], [], []
    for some, lists in _candidates(data, rows, loops):
        sizes = np.array([len(each) for each in lists])
        starts, at = sizes.cumsum() - sizes, some.repeat(sizes)
        scores, met = (x.numpy() for x in replay.ask(Queries(source[at], np.concatenate(lists), time[at])))
        own = scores[starts].repeat(sizes, 0)
        ahead = np.where(np.isnan(scores), np.nan, (scores > own) + (scores == own) / 2)  # each ties with itself
        among_all.append(0.5 + np.add.reduceat(ahead, starts))
        among_new.append(0.5 + np.add.reduceat(ahead * ~met[:, None], starts))
        repeated.append(met[starts])
    ranks, new_ranks, again = map(np.concatenate, (among_all, among_new, repeated))
    groups = {"": ranks, "_new": ranks[~again], "_repeated": ranks[again], "_new_only": new_ranks[~again]}
    return [
        {
            f"{name}{ending}": float(values.mean())
            for ending, group in groups.items()
            if len(group)
            for name, values in (("mrr", 1 / group[:, column]), ("hits_at_10", group[:, column] <= 10))
        }
        | {"share_repeated": float(again.mean())}
        for column in range(ranks.shape[1])
    ]


def _candidates(data: SplitLog, rows: np.ndarray, loops: bool) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
    """Blocks of events, each with its true target and then its rivals.

    Unless they are given, those are all known targets but the source itself and whom it reached at that very time.
    """
    log, lists, start, size = data.log, [], 0, 0
    (source, target), time = log.ends.numpy(), log.time.numpy()
    known, possible = data.known_ends(PARTS[log.step[rows[-1]]]), np.zeros(len(log.nodes), bool)
    possible[known if log.nodes.is_target is None else known[1]] = True
    for count, row in enumerate(rows, 1):
        if data.negatives is None:
            tied = slice(np.searchsorted(time, time[row]), np.searchsorted(time, time[row], "right"))
            allowed = possible.copy()
            allowed[source[row]] &= loops
            allowed[target[tied][source[tied] == source[row]]] = False
            rivals = np.flatnonzero(allowed)
        else:
            owner, given = data.negatives.numpy()
            rivals = given[slice(*np.searchsorted(owner, [row, row + 1]))]
        lists.append(np.append(target[row], rivals))
        size += len(rivals) + 1
        if size >= BLOCK or count == len(rows):
            yield rows[start:count], lists
            lists, start, size = [], count, 0
