"""Bipartite logs: which targets go together, whose lists differ, and how those are judged."""

from collections import Counter
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import torch
from pandas.testing import assert_frame_equal
from scipy.sparse import csr_array

import graphmamba
from data_pipelines.events.generated import tastes
from data_pipelines.events.log import new_log
from data_pipelines.events.user_files import read_events
from data_pipelines.tables.format import AS_FOUND
from graphmamba.tasks.events.continuous.events import Events, Queries
from graphmamba.tasks.events.continuous.state import LogState
from graphmamba.tasks.events.future_link.affinities import Affinities
from graphmamba.tasks.events.snapshots.counts import Counts
from graphmamba.tasks.events.snapshots.timeline import EventTimeline
from graphmamba.tasks.events.tastes import strongest
from tests.commands import metrics
from tests.pretend_gpu import pretend_gpu
from tests.tasks.events.logs import CLOSE, listed, served, stirred, task_on

NEXT, WEEKLY = ("task=next_event", "dataset.bipartite=true"), ("dataset.period=1", "dataset.bipartite=true")
BOTH_TASKS = pytest.mark.parametrize("words", [NEXT, WEEKLY], ids=["next_event", "future_link"])


def ratings(*sizes):
    log = tastes(*sizes)
    source, target = np.array(log.nodes.names)[log.ends.numpy()]
    return pd.DataFrame({"source": source, "target": target, "time": (log.time - log.time[0]).numpy(), "amount": 0})


LOG = ratings(30, 100, 400, 10)
TIED = LOG.assign(time=LOG["time"] // 0.5 / 2)


def event_by_event(log, window):
    (source, target), nodes = log.ends.numpy(), len(log.nodes)
    events = Events(source, target, log.time.numpy(), np.zeros((len(source), 0))).distinct()
    queries = Queries(*np.indices((nodes, nodes)).reshape(2, -1), np.full(nodes**2, 99.0))
    return LogState([1, 2, 4, 8], (1, 100), False, 32, window).read(events, queries)[1].affinities.view(nodes, nodes, 3)


def in_snapshots(log, window):
    found = Affinities(Counts.for_head(EventTimeline(log, log.features.float())), 99, window)
    return np.stack([x.toarray() for x in found.of(torch.arange(len(log.nodes)))], 2)


def affinities(engine, table, window):
    """By source and target, after the whole log."""
    log = new_log(read_events(table, None, None, None, AS_FOUND), 1, None, bipartite=True)
    names, found = np.array(log.nodes.names), np.asarray(engine(log, window))
    sources, targets = (np.flatnonzero(log.nodes.can_be(target)) for target in (False, True))
    pairs = pd.MultiIndex.from_product([names[sources], names[targets]])
    return pd.DataFrame(found[sources][:, targets].reshape(-1, 3), pairs).sort_index()


BOTH_ENGINES = pytest.mark.parametrize("engine", [event_by_event, in_snapshots])


@BOTH_ENGINES
def test_affinities_worked_by_hand(engine):
    """u took a, b and c in turn, and so did v with a and b. w took b, and then a again and again."""
    rows = [("u", "a"), ("u", "b"), ("u", "c"), ("v", "a"), ("v", "b"), ("w", "b"), ("w", "a"), ("w", "a")]
    found = affinities(engine, listed([(*pair, time) for time, pair in enumerate(rows)]), window=1)
    b_and_c = 1 / np.sqrt((3 + 3) * (1 + 3))  # a is two places from c
    assert found.loc["v", "c"].tolist() == pytest.approx([b_and_c * x for x in (4 / 5, 2 / 3, 1 / 2)])
    assert found.loc["w", "c"].tolist() == pytest.approx([b_and_c * x for x in (1 / 5, 1 / 3, 1 / 2)])
    assert found.loc["w", "b"][2] == pytest.approx(3 / (3 + 3) / 2)


@BOTH_ENGINES
@pytest.mark.parametrize("window", [2, 8])
def test_affinities_are_their_definition(engine, window):
    table = ratings(10, 60, 150, 10)
    histories, degree = table.groupby("source")["target"].agg(list), table["target"].value_counts() + 3
    together = Counter(
        frozenset((a, b)) for x in histories for (k, a), (n, b) in combinations(enumerate(x), 2) if n - k <= window
    )
    found, degree = affinities(engine, table, window), degree.to_dict()
    for (source, target), values in zip(found.index, found.to_numpy(), strict=True):
        latest = histories[source][::-1][:32]
        similar = [together[frozenset((x, target))] / np.sqrt(degree[x] * degree[target]) for x in latest]
        expected = [np.average(similar, weights=np.arange(1.0, len(latest) + 1) ** -power) for power in (2, 1, 0)]
        assert values.tolist() == pytest.approx(expected, abs=1e-6)


@BOTH_ENGINES
@pytest.mark.parametrize("length", [0.5, 2, 20])
def test_names_do_not_change_the_affinities_of_simultaneous_events(engine, length):
    table, other = LOG.assign(time=LOG["time"] // length), {str(k): str(99 - k) for k in range(100)}
    own, found = affinities(engine, table, 3), affinities(engine, table.replace(other), 3)
    assert_frame_equal(found.rename(index=other).sort_index(), own, atol=1e-6)
    assert own.to_numpy().any()


def test_in_a_long_log_the_latest_pairs_give_the_similarities_and_every_source_keeps_its_partners(monkeypatch):
    monkeypatch.setattr("graphmamba.tasks.events.future_link.affinities.MOST_PAIRS", 2)
    rows = [("old", "a"), ("u", "a"), ("u", "b"), ("v", "a"), ("v", "c")]
    found = affinities(in_snapshots, listed([(*pair, time) for time, pair in enumerate(rows)]), window=8)
    assert found.loc["old"][0].to_dict() == {"a": 0, "b": 0, "c": 1 / (1 + 3)}


@BOTH_TASKS
def test_a_log_with_two_sides_that_is_not_declared_so_is_named(words):
    log = LOG.assign(target="film" + LOG["target"])
    assert "set dataset.bipartite=true" in task_on(log, words[0], "model=head").warnings(False)[0]
    assert not task_on(log, *words, "model=head").warnings(False) + task_on(LOG, words[0], "model=head").warnings(False)


def test_the_strongest_of_a_row_are_kept_and_equal_ones_go_together():
    found = strongest(csr_array(np.array([[1.0, 3, 2, 0], [2, 3, 2, 1], [0, 0, 1, 0], [0, 0, 0, 0]])), 2)
    assert found.toarray().tolist() == [[0, 3, 2, 0], [0, 3, 0, 0], [0, 0, 1, 0], [0, 0, 0, 0]]


@BOTH_TASKS
def test_a_stream_that_predicts_and_is_saved_on_the_way_equals_one_pass_and_a_gpu(words, tmp_path):
    model = served(stirred(task_on(TIED, *words, "model=head", "task.cooccurrence=3")))
    assert model.predict(TIED[:1], new_only=True).empty
    stream = model.stream()
    for period, events in TIED.groupby(TIED["time"] // 3):
        stream.update(events)
        stream.predict(top=1)  # which takes in the events that are held back, and must forget them
        if period == 1:
            stream.save(tmp_path / "state")
            stream = model.stream(tmp_path / "state")
    expected = model.predict(TIED.sample(frac=1, random_state=0), pairs=(pairs := stream.predict(top=99)))
    np.testing.assert_allclose(pairs["score"], expected["score"], **CLOSE)
    with pretend_gpu():
        assert_frame_equal(model.to("gpu").predict(TIED, pairs=pairs), expected, **CLOSE)


def test_training_on_snapshots_ranks_by_the_scores_that_are_served():
    task = stirred(task_on(LOG, *WEEKLY, "model=head", "task.negatives=1000"))
    task.model.head.taste.layers[-1].weight.data *= 10
    outputs, _ = next(task.model.tracker.replay(task.timeline, [5]))
    seen, true = task.links.seen_before(5), task.links.ends[:, task.links.step == 5]
    source, target = true[:, true[1] < seen]
    scores = task.model.scorer(outputs, task.counts, 5, seen)(source).detach()
    own, (row, other) = scores[torch.arange(len(source)), target], (source[:, None] == source).nonzero().T
    scores[row, target[other]] = scores[:, ~task.events.nodes.is_target[:seen]] = -1e9
    expected = (torch.logaddexp(scores.logsumexp(1), own) - own).mean().item()
    assert task.link_losses(outputs, 5).mean().item() == pytest.approx(expected, rel=1e-4)


def test_popularity_worked_by_hand():
    """a, c and d were taken long ago, and b just now. Then w takes b, and x, who has had a, takes c."""
    rows = [("x", "a", 0), ("y", "a", 0), ("z", "a", 0), ("y", "c", 0), ("z", "c", 1), *[("y", "d", 1)] * 9]
    rows += [("y", "b", 7), ("z", "b", 8), ("z", "b", 8), ("z", "b", 8), ("w", "b", 9), ("x", "c", 9)]
    task = task_on(listed(rows), *WEEKLY, "model=edgebank")
    found = {x["decay"]: x["mrr_new_only"] for x in task.popularity_scores("test")}
    # Over all time the order is d, b, a, c, and lately it is b, d, a, c.
    assert (found[1.0], found[0.2]) == pytest.approx(((1 / 2 + 1 / 3) / 2, (1 + 1 / 3) / 2))
    assert task.reference_scores("test")["popularity"]["decay"] == 0.001  # on validation, z took b while it was new


def test_popularity_event_by_event_is_a_decayed_count_at_the_decay_that_is_best_on_validation():
    task, firsts = task_on(LOG, *NEXT, "model=edgebank"), LOG[: int(0.85 * len(LOG))]
    best, ranks = max(task.popularity_scores("val"), key=lambda x: (x["hits_at_10_new_only"], x["mrr_new_only"])), []
    for row in range(len(firsts), len(LOG)):
        past, (source, target) = LOG[:row], LOG.iloc[row, :2]
        counts = pd.Series(best["decay"] ** (np.arange(row)[::-1] / 100)).groupby(past["target"]).sum()
        counts = counts.reindex(LOG["target"].unique(), fill_value=0).drop(past["target"][past["source"] == source])
        ranks.append(counts.rank(ascending=False)[target])
    assert task.reference_scores("test")["popularity"]["mrr_new_only"] == pytest.approx(np.mean(1 / np.array(ranks)))


@BOTH_TASKS
def test_the_summary_shows_the_top_ten_and_each_kind_of_negative(words, tmp_path, capsys):
    graphmamba.fit(LOG, "dataset=events", *words, "model=activity", "test=false", run_dir=tmp_path)
    lines, result = [line.split() for line in capsys.readouterr().out.splitlines()], metrics(tmp_path)
    rule = result["references"]["val"]["popularity"]
    assert ["popularity", *(f"{rule[x]:#.4g}" for x in ("hits_at_10_new_only", "coverage_at_10"))] in lines
    if words is NEXT:
        scores = (result["val"][f"average_precision{x}"] for x in ("", "_historical", "_inductive"))
        assert ["this", "run", *(f"{x:#.4g}" for x in scores)] in lines


@pytest.fixture(scope="module", params=[NEXT, WEEKLY], ids=["next_event", "future_link"])
def run(request, tmp_path_factory):
    folder, log = tmp_path_factory.mktemp("tastes") / "run", ratings(150, 300, 3000, 12)
    words = ("task.steps=1", "optimizer.lr=0.03") if request.param is WEEKLY else ()
    brief = "model=head", "trainer.max_epochs=3", "task.max_queries=300", "trainer.progress_bar=false"
    return graphmamba.fit(log, "dataset=events", *request.param, *words, *brief, run_dir=folder), log, folder


def test_the_top_ten_beat_popularity_with_five_times_its_coverage(run):
    result = metrics(run[2])
    own, rule = result["test"], result["references"]["test"]["popularity"]
    assert own["hits_at_10_new_only"] > 1.5 * rule["hits_at_10_new_only"]
    assert own["coverage_at_10"] > 5 * rule["coverage_at_10"]


def test_coverage_is_that_of_the_lists_that_predict_gives(run):
    trained, log, folder = run
    lists, scores = trained.predict(log, new_only=True), metrics(folder)["test"]
    assert scores["coverage_at_10"] == lists["target"].nunique() / log["target"].nunique()
    assert scores["lists"] == log["source"].nunique() and lists.merge(log, on=["source", "target"]).empty


def test_retrieval_finds_the_targets_that_suit_a_source(run, monkeypatch):
    for name in ("next_event.retrieval", "future_link.predictor"):
        monkeypatch.setattr(f"graphmamba.tasks.events.{name}.FEW_TARGETS", 0)
    for name in ("next_event", "future_link"):
        monkeypatch.setattr(f"graphmamba.tasks.events.{name}.retrieval.FAVOURITES", -8)  # which leaves few
    found, exact = (run[0].predict(run[1], new_only=True, exact=x) for x in (False, True))
    both = found.merge(exact, on=["source", "target"])
    assert len(both) > 0.98 * len(exact)
    np.testing.assert_allclose(both["score_x"], both["score_y"], **CLOSE)
    monkeypatch.setattr("graphmamba.tasks.events.next_event.retrieval.SUITED", -10)  # which leaves none
    if run[0].model.settings.name == "next_event":
        assert len(run[0].predict(run[1], new_only=True).merge(exact, on=["source", "target"])) < 0.9 * len(exact)
