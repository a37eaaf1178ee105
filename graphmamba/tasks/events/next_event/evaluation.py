"""The two protocols: each event against one negative, and its rank among many. And the lists that a part ends with."""

from collections.abc import Iterator

import numpy as np
from scipy.stats import rankdata

from data_pipelines.events.splits import PARTS, SplitLog
from graphmamba.tasks.events.continuous.events import Queries
from graphmamba.tasks.events.continuous.metadata import ContinuousMetadata
from graphmamba.tasks.events.continuous.replay import Replay
from graphmamba.tasks.events.link_training import TOP, coverage_scores, listed_sources
from graphmamba.tasks.events.next_event.negatives import BATCH, NegativeSamples, batches
from graphmamba.tasks.training.task import Scores

BLOCK = 1 << 20  # candidates at once


def against_negatives(data: SplitLog, replay: Replay, samples: list[NegativeSamples]) -> list[np.ndarray]:
    """For each of ``samples``, ``[scorer's columns, 2, events]``: the scores of its events, and of their negatives."""
    (source, target), time = data.log.ends.numpy(), data.log.time.numpy()
    rows = np.unique(np.concatenate([each.rows for each in samples]))
    at, source, target = map(np.concatenate, zip((rows, source[rows], target[rows]), *samples, strict=True))
    order = np.lexsort((source, at))
    scores = replay.ask(Queries(source, target, time[at])[order])[0].numpy()[order.argsort()].T
    true, *false = np.split(scores, np.cumsum([len(rows), *(len(each.rows) for each in samples[:-1])]), 1)
    return [np.stack([true[:, np.searchsorted(rows, x.rows)], y], 1) for x, y in zip(samples, false, strict=True)]


def batched_edgebank(data: SplitLog, samples: NegativeSamples, window: float | None) -> np.ndarray:
    """``[2, events]``, EdgeBank's scores of some events and of their negatives, as DyGLib computes them.

    That differs from the rule as it is served: its memory holds whole earlier batches, and no training event of a
    hidden node.
    """
    (source, target), time, nodes = data.log.ends.numpy(), data.log.time.numpy(), len(data.log.nodes)
    history = np.concatenate([data.rows("train"), np.flatnonzero(data.log.step.numpy() > 0)])
    asked = np.stack([source[samples.rows] * nodes + target[samples.rows], samples.source * nodes + samples.target])
    keys, pair = np.unique(np.append(source[history] * nodes + target[history], asked), return_inverse=True)
    asked, time, latest = pair[len(history) :].reshape(2, -1), time[history], np.full(len(keys), -np.inf)
    scores, taken = np.zeros(asked.shape), 0
    for batch in batches(len(samples.rows)):
        end = int(np.searchsorted(history, samples.rows[batch][0]))
        np.maximum.at(latest, pair[taken:end], time[taken:end])
        since = time[0] if window is None else np.quantile(time[:end], 1 - window)
        scores[:, batch], taken = latest[asked[:, batch]] >= since, end
    return scores


def batch_means(scores: np.ndarray) -> dict[str, float]:
    """Average precision and AUROC of ``[2, events]`` scores, as means over batches. Equal scores share a threshold."""
    whole, found = scores.shape[1] // BATCH * BATCH, []
    for true, false in (scores[:, :whole].reshape(2, -1, BATCH), scores[:, None, whole:]):
        if true.size:
            size, both = true.shape[1], np.concatenate([true, false], 1)
            precision = rankdata(-true, "max", axis=1) / rankdata(-both, "max", axis=1)[:, :size]
            auroc = (rankdata(both, axis=1)[:, :size].mean(1) - (size + 1) / 2) / size
            found.append(np.stack([precision.mean(1), auroc]))
    return dict(zip(("average_precision", "auroc"), np.concatenate(found, 1).mean(1).tolist(), strict=True))


def target_ranks(data: SplitLog, replay: Replay, rows: np.ndarray, loops: bool) -> tuple[np.ndarray, ...]:
    """How the targets of the events ``rows`` rank, as ``[events, scorer's columns]``. Ties take the middle rank.

    It returns their ranks among all rivals, those among the rivals that are new, and whether each pair had met.
    """
    (source, _), time, found = data.log.ends.numpy(), data.log.time.numpy(), []
    for some, lists in _candidates(data, rows, loops):
        sizes = np.array([len(each) for each in lists])
        starts, at = sizes.cumsum() - sizes, some.repeat(sizes)
        scores, met = (x.numpy() for x in replay.ask(Queries(source[at], np.concatenate(lists), time[at])))
        own = scores[starts].repeat(sizes, 0)
        ahead = np.where(np.isnan(scores), np.nan, (scores > own) + (scores == own) / 2)  # each ties with itself
        found.append([*(0.5 + np.add.reduceat(x, starts) for x in (ahead, ahead * ~met[:, None])), met[starts]])
    return tuple(map(np.concatenate, zip(*found, strict=True)))


def coverages(data: SplitLog, replay: Replay, part: str, log: ContinuousMetadata, most: int | None) -> list[Scores]:
    """For each of the scorer's columns, of the lists of new targets that ``predict`` gives at the end of a part."""
    end = data.rows(part)[-1] + 1
    ends, last = data.log.ends[:, :end].numpy(), float(data.log.time[end - 1])
    sources, targets = map(np.unique, ends if log.table.bipartite else (ends, ends))
    sources, listed = listed_sources(sources, most), []
    # If the next part begins sooner than the next event is due, the lists must not see it.
    now = data.log.time[end : end + 1].numpy().min(initial=log.next_after(last))
    for some in np.array_split(sources, -(-len(sources) // max(BLOCK // len(targets), 1))):
        source, target = some.repeat(len(targets)), np.tile(targets, len(some))
        scores, met = (x.numpy() for x in replay.ask(Queries(source, target, np.full(len(source), now))))
        scores[met | ((source == target) & (not log.loops))] = -np.inf
        scores = scores.T.reshape(-1, len(some), len(targets))
        best = np.argsort(-scores, kind="stable")[..., :TOP]
        listed.append(np.where(np.take_along_axis(scores, best, 2) > -np.inf, best, -1))
    return [coverage_scores(x[x >= 0], len(sources), len(targets)) for x in np.concatenate(listed, 1)]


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
