"""Events in continuous time: what a score may read, how it is ranked, and how it is served."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import graphmamba
from graphmamba.data import DataError
from graphmamba.errors import RunError, SettingError
from tests.commands import QUICK, command, metrics, refusal
from tests.tasks.events.logs import CLOSE, friends, listed, served, task_on

WORDS = ("dataset=events", "task=next_event", "dataset.features=amount", *QUICK)


def table(nodes=30, events=300, moments=80):
    """A log with many simultaneous events, some repeated rows and some loops."""
    log = friends(nodes, events, moments)
    return log.assign(time=log["time"].astype(int))


def untrained(events, *words):
    return served(task_on(events, "task=next_event", *words))


LOG = table()


@pytest.fixture(scope="module", params=["model=graphmamba", "model.update=gru", "model=head", "model=pair_counts"])
def predictor(request):
    return untrained(LOG, request.param)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("next_event") / "run"
    graphmamba.fit(LOG, *WORDS, run_dir=folder)
    return folder


@pytest.mark.parametrize(
    ("words", "remembers"),
    [
        ("task.latest_only=true model.history_length=1", False),
        ("task.latest_only=true", True),
        ("model.history_length=1", True),
    ],
)
def test_without_its_counts_a_model_knows_of_older_events_only_through_its_scan(words, remembers):
    model, pair = untrained(LOG, *words.split()), pd.DataFrame({"source": ["a"], "target": ["b"]})
    latest = [("a", "b", 10, 0.0), ("b", "a", 11, 0.0), ("a", "b", 12, 0.0)]
    logs = (pd.DataFrame(older + latest, columns=LOG.columns) for older in ([("a", "b", 9, 0.0)], [("a", "c", 9, 3.0)]))
    first, second = (model.predict(log, pairs=pair)["score"][0] for log in logs)
    assert (abs(first - second) > 1e-6) == remembers


def test_ranks_worked_by_hand():
    """a has written to b and to c. In the test period it writes to c and to d at once."""
    rows = [("a", "b", 0), ("a", "c", 1), ("d", "e", 2), ("d", "e", 3), ("d", "e", 4), ("a", "c", 5), ("a", "d", 5)]
    log = listed(rows)
    task = task_on(log, "task=next_event", "model=edgebank", "dataset.split=[3,4]")
    # The rivals are b and e. c ties with b; d is below b, and ties with e.
    expected = {"mrr_repeated": 1 / 1.5, "mrr_new": 1 / 2.5, "mrr_new_only": 1 / 1.5, "mrr": (1 / 1.5 + 1 / 2.5) / 2}
    assert {key: task.scores("test")[key] for key in expected} == pytest.approx(expected)
    # e is more active than c, and ties with d.
    assert task.reference_scores("test")["activity"]["mrr"] == pytest.approx((1 / 2 + 1 / 1.5) / 2)


@pytest.mark.filterwarnings("ignore:.*has no events so far")
def test_changing_later_or_simultaneous_events_changes_no_score(predictor):
    late, random = LOG["time"] >= 50, np.random.default_rng(1)
    others = {end: LOG[end].mask(late, random.choice(["n3", "n9", "x"], len(LOG))) for end in ("source", "target")}
    changed = LOG.assign(**others, amount=LOG["amount"].mask(late, 2))
    pairs = LOG.drop(columns="amount")
    before, after = (predictor.predict(log, pairs=pairs)["score"] for log in (LOG, changed))
    assert (LOG["time"] == 50).sum() > 1
    np.testing.assert_allclose(after[LOG["time"] <= 50], before[LOG["time"] <= 50], **CLOSE)
    assert not np.allclose(after[LOG["time"] > 50], before[LOG["time"] > 50], **CLOSE)


@pytest.mark.filterwarnings("ignore:.*has no events so far")
def test_a_stream_that_is_saved_on_the_way_equals_one_pass_over_shuffled_rows(predictor, tmp_path):
    log, start = LOG[:117], 110
    stream, scores = predictor.stream(), []
    stream.update(log[:start])
    for row in range(start, len(log)):
        scores.append(stream.predict(pairs=log[row : row + 1]))
        stream.update(log.iloc[row].to_dict())
        if row == 113:
            stream.predict(top=1)
            stream.save(tmp_path / "state.safetensors")
            stream = predictor.stream(tmp_path / "state.safetensors")
    shuffled = log.sample(frac=1, random_state=0)
    assert_frame_equal(pd.concat(scores, ignore_index=True), predictor.predict(shuffled, pairs=log[start:]), **CLOSE)
    assert_frame_equal(stream.predict(top=3), predictor.predict(shuffled, top=3), **CLOSE)


def test_a_log_of_random_pairs_scores_chance(tmp_path):
    source, target = np.random.default_rng(0).integers(20, size=(2, 3000))
    log = pd.DataFrame({"source": source, "target": target, "time": np.arange(3000) // 4, "amount": 0})
    graphmamba.fit(
        log,
        *WORDS,
        "dataset.split=[200,250]",
        "task.max_queries=400",
        "task.calibrate=false",
        "model.num_layers=1",
        run_dir=tmp_path / "run",
    )
    scores = metrics(tmp_path / "run")["test"]
    assert scores["auroc"] == pytest.approx(0.5, abs=0.03)
    assert scores["mrr"] == pytest.approx(np.mean(1 / np.arange(1, 21)), abs=0.03)


@pytest.mark.parametrize(("limit", "follows"), [("10", False), ("null", True)])
def test_a_scan_that_grows_without_bound_cannot_take_the_scores_with_it(limit, follows):
    predictor = untrained(LOG, f"task.output_limit={limit}")
    for stack in predictor.model.scorer.stacks.values():
        stack.layers[0].update.block.out_proj.weight.data *= 1e6
    assert (predictor.predict(LOG, pairs=LOG[-20:])["score"].abs().max() > 1000) == follows


def test_a_model_is_scored_the_way_it_is_served(run):
    trained, names = graphmamba.load(run), sorted({*LOG["source"], *LOG["target"]})
    test = LOG[LOG["time"] > LOG["time"].quantile(0.85)].reset_index(names="event")
    rivals = test[["event", "source", "time"]].merge(pd.DataFrame({"target": names}), how="cross")
    rivals["score"] = trained.predict(LOG, pairs=rivals)["score"]
    own = test.merge(rivals).set_index("event")["score"]
    rivals = rivals.merge(test[["source", "target", "time"]], how="left", indicator=True).query("_merge == 'left_only'")
    ahead = np.sign(rivals["score"] - rivals["event"].map(own)) / 2 + 0.5
    mrr = (1 / (1 + ahead.groupby(rivals["event"]).sum())).mean()
    assert metrics(run)["test"]["mrr"] == pytest.approx(mrr, abs=2e-3)
    assert mrr > 1.5 * np.mean(1 / np.arange(1, len(names) + 1))  # and it has learned


@pytest.mark.parametrize("new_only", [False, True])
def test_retrieval_finds_what_the_exact_ranking_finds(new_only, monkeypatch):
    """Under pair_counts the best targets are partners or active nodes, and so all of them are candidates."""
    monkeypatch.setattr("graphmamba.tasks.events.next_event.retrieval.FEW_TARGETS", 0)
    monkeypatch.setattr("graphmamba.tasks.events.next_event.retrieval.BLOCK", 4000)
    log = table(150, 900, 900)
    stream = untrained(log, "model=pair_counts").stream()
    stream.update(log)
    found = stream.predict(top=3, new_only=new_only)
    assert_frame_equal(found, stream.predict(top=3, new_only=new_only, exact=True))
    met = {frozenset(pair) for pair in zip(log["source"], log["target"], strict=True)}
    assert met.isdisjoint(map(frozenset, zip(found["source"], found["target"], strict=True))) == new_only
    assert stream.recall(top=3, new_only=new_only) == 1


def test_retrieval_finds_the_strangers_that_a_network_favours(monkeypatch):
    monkeypatch.setattr("graphmamba.tasks.events.next_event.retrieval.FEW_TARGETS", 0)
    log = table(600, 1500, 1500)
    stream = untrained(log, "model=head").stream()
    stream.update(log)
    assert stream.recall(top=3, new_only=True, sample=60) > 0.9
    monkeypatch.setattr("graphmamba.tasks.events.next_event.retrieval.FAVOURITES", -3)  # which leaves none
    assert stream.recall(top=3, new_only=True, sample=60) < 0.7


def test_a_bipartite_log_ranks_only_targets_for_only_sources():
    log = LOG.assign(target=LOG["target"].str[:2])
    found = untrained(log, "dataset.bipartite=true", "model=head").predict(log, top=100)
    assert len(found) == log["source"].nunique() * log["target"].nunique()
    assert set(found["target"]) == set(log["target"])


def test_the_command_scores_pairs_at_their_own_dates(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.csv").write_text(
        "source,target,time\n" + "".join(f"007,{'bc'[day > 5]},2024-03-{day:02}T09:00+01:00\n" for day in range(1, 21))
    )
    (tmp_path / "pairs.csv").write_text("source,target,time\n007,c,2024-03-06T08:01Z\n007,c,2024-03-06T08:00Z\n")
    command("train", *WORDS[:2], "dataset.events=log.csv", "model=edgebank", "run_dir=run")
    command("predict", "run_dir=run", "events=log.csv", "pairs=pairs.csv", "out=scores.csv")
    scores = pd.read_csv("scores.csv", dtype={"source": str})
    assert scores[["source", "target", "score"]].to_numpy().tolist() == [["007", "c", 1], ["007", "c", 0]]
    assert pd.Timestamp(scores["time"][1]) == pd.Timestamp("2024-03-06T08:00Z")
    assert "needs events=" in refusal("predict", "run_dir=run")


def test_a_stream_refuses_what_would_corrupt_it_and_stays_as_it_was(run, tmp_path):
    stream, event = graphmamba.load(run).stream(), {"source": "new", "target": "n1", "amount": 0}
    with pytest.raises(DataError, match="no events to predict from"):
        stream.predict()
    stream.update(LOG)
    before = stream.predict(top=2)
    for time, cause in ((3, "earlier than the stream's latest"), (1e6, "follows a gap")):
        with pytest.raises(DataError, match=cause):
            stream.update(event | {"time": time})
    with pytest.raises(DataError, match="row 1: the stream is at 79"):
        stream.predict(pairs=LOG[:1])
    with pytest.warns(UserWarning, match='the source "new" has no events so far'):
        stream.predict(pairs=pd.DataFrame([event]))
    assert_frame_equal(stream.predict(top=2), before)
    stream.update(event | {"time": 1e6}, after_pause=True)
    assert stream.predict(top=1, sources=["new"])["source"].tolist() == ["new"]
    stream.save(tmp_path / "state.safetensors")
    with pytest.raises(RunError, match="another model"):
        untrained(LOG, "model=head").stream(tmp_path / "state.safetensors")


def test_tgn_learns_by_the_same_command_and_does_not_predict(tmp_path):
    words = "model=tgn", "model.hidden_channels=8", "optimizer.lr=0.02", "task.max_queries=10"
    trained = graphmamba.fit(LOG, *WORDS, *words, run_dir=tmp_path / "run")
    assert pd.read_csv(tmp_path / "run/epochs.csv")["train/loss"].is_monotonic_decreasing
    with pytest.raises(SettingError, match="does not predict"):
        trained.predict(LOG)
