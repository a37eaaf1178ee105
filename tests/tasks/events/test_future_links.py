from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from pandas.testing import assert_frame_equal

import graphmamba
from data_pipelines.events.generated import friendships
from graphmamba.data import DataError
from graphmamba.errors import RunError
from graphmamba.runs.building import build_task
from graphmamba.runs.config import compose_training
from graphmamba.runs.settings import RunSettings
from graphmamba.tasks.events.future_link.predictor import FutureLinkPredictor
from graphmamba.tasks.events.future_link.walks import SMALL, Walks
from graphmamba.tasks.events.snapshots.blends import Blend
from tests.commands import QUICK, command, metrics, refusal, train, weights

LEARNED = ["model=graphmamba", "model.update=gru", "model=gcn", "model=evolvegcn", "model=head"]
WORDS = ("dataset=events", "dataset.period=1", "dataset.features=amount", *QUICK)
LOG = Path(__file__).parents[3] / "examples/messages.csv"


def table(nodes=40, events=500, periods=16):
    """A log with an empty period."""
    log = friendships(nodes, events, periods)
    names = np.array([f"n{name}" for name in log.nodes.names])[log.ends.numpy()]
    frame = pd.DataFrame({"source": names[0], "target": names[1], "time": log.time.numpy() - float(log.time[0])})
    return frame.assign(amount=np.random.default_rng(0).normal(size=events))[frame["time"] // 1 != 5]


def changed_from(events, time):
    """Other events from ``time`` on, between other nodes, some of them new."""
    late, random = events["time"] >= time, np.random.default_rng(1)
    other = {
        end: events[end].mask(late, random.choice(["n3", "n9", "a", "b", "c"], len(events)))
        for end in ("source", "target")
    }
    return events.assign(**other, amount=events["amount"].mask(late, 1000))


def task_on(events, *words):
    torch.manual_seed(0)
    return build_task(RunSettings(**compose_training([*WORDS, *words])), given={"events": events})


def test_ranks_worked_by_hand():
    """Before step 8, a wrote to b twice and to c once. Then it writes to c, to d, and to e, who is new."""
    rows = [("a", "b", 0), ("a", "b", 1), ("a", "c", 1), *[("d", "f", 2)] * 14, *[("f", "d", 4)] * 3, ("f", "d", 6)]
    rows += [("a", "c", 8), ("a", "d", 8), ("a", "e", 8)]
    task = task_on(pd.DataFrame(rows, columns=["source", "target", "time"]).assign(amount=0), "model=edgebank")
    # Its rivals are b and f alone. c ties with b; d and e are below b, and tie with f.
    expected = {"mrr_repeated": 1 / 1.5, "mrr_new": 1 / 2.5, "mrr": (1 / 1.5 + 2 / 2.5) / 3, "hits_at_10": 1}
    assert {key: task.scores("test")[key] for key in expected} == pytest.approx(expected)
    assert task.scores("test")["mrr_new_only"] == pytest.approx(1 / 1.5)
    rules = task.reference_scores("test")
    assert rules["pair_counts"]["mrr"] == pytest.approx((1 / 2 + 1 / 2.5 + 1 / 3) / 3)
    assert rules["activity"]["mrr"] == pytest.approx((1 / 3 + 1 / 1.5 + 1 / 3) / 3)


def test_lags_worked_by_hand():
    """a wrote to b and then to c. b answered, and then heard from c. What happens from step 4 on is not yet known."""
    rows = [("a", "b", 0), ("b", "a", 0.5), ("a", "c", 1.25), ("c", "b", 3.75), *(("a", "b", x) for x in range(4, 20))]
    task = task_on(pd.DataFrame(rows, columns=["source", "target", "time"]).assign(amount=0), "model=head")
    ends = [torch.tensor(task.events.nodes.find(names, False)) for names in (["a", "c"], ["b", "a"])]
    assert task.counts.lags(*ends, 4).tolist() == [[1.25, 0.75, 0, 3.25], [np.inf, 2.5, 0, 0]]


def test_walks_worked_by_hand():
    """The path a - b - c - d. Long before that, b met e, who is not among its two latest partners."""
    rows = [("b", "e", 0), ("a", "b", 2), ("c", "b", 3), ("c", "d", 1), *(("a", "d", x) for x in range(4, 20))]
    task = task_on(pd.DataFrame(rows, columns=["source", "target", "time"]).assign(amount=0), "model=head")
    a, c, d, e = map(int, task.events.nodes.find(list("acde"), False))
    found = Walks(task.counts, torch.tensor([a]), 4, 2).of(torch.tensor([a]))
    sums = np.expm1(np.concatenate([x.toarray() for x in found])) * SMALL
    assert sums[:, c] == pytest.approx([2**-0.5, 1 / 3 / 2, 0, 0])
    assert sums[:, d] == pytest.approx([0, 0, 1 / 2, 1 / 3 / 2 / 4])
    assert not sums[:, e].any()


@pytest.mark.parametrize(("bipartite", "new_only"), [("false", False), ("true", True)])
def test_retrieval_gives_exact_scores_and_states_its_recall(bipartite, new_only, monkeypatch):
    for name, value in {"predictor.FEW_TARGETS": 0, "retrieval.BLOCK": 4, "retrieval.FAVOURITES": -3}.items():
        monkeypatch.setattr(f"graphmamba.tasks.events.future_link.{name}", value)
    events = table(200, 900)
    model = task_on(events, "model=head", f"dataset.bipartite={bipartite}").model.eval()
    model.metadata = model.metadata.model_copy(
        update={"blend": Blend(rule="activity", share=0.5) if new_only else None}
    )
    stream = FutureLinkPredictor(model, {}).stream()
    stream.update(events)
    found, exact = stream.predict(top=3, new_only=new_only), stream.predict(top=999, new_only=new_only, exact=True)
    both = found.merge(exact, on=["source", "target"])
    assert len(both) == len(found) == 3 * exact["source"].nunique()
    np.testing.assert_allclose(both["score_x"], both["score_y"], atol=1e-5)
    assert stream.recall(top=3, new_only=new_only, sample=999) == pytest.approx((both["rank_y"] <= 3).mean())
    assert (both["rank_y"] <= 3).mean() > 0.8


@pytest.mark.parametrize("bipartite", ["false", "true"])
def test_ranking_in_blocks_equals_ranking_the_served_scores_one_by_one(bipartite, tmp_path, monkeypatch):
    events = table()
    monkeypatch.setattr("graphmamba.tasks.events.future_link.ranking.BLOCK", 200)
    trained = graphmamba.fit(events, *WORDS, f"dataset.bipartite={bipartite}", run_dir=tmp_path)
    everyone = set(events["target"]) | (set() if bipartite == "true" else set(events["source"]))
    task, ranks, served = task_on(events, f"dataset.bipartite={bipartite}"), [], []
    task.model = trained.model
    for step in task.parts["test"]:
        scores = trained.predict(events[events["time"] < step], top=1000).set_index(["source", "target"])["score"]
        true = events[(events["time"] // 1 == step) & ((events["source"] != events["target"]) | (bipartite == "true"))]
        for source, targets in true.groupby("source")["target"].agg(set).items():
            if source in scores.index:  # a source that is new has no row to compare with
                own = scores[source].reindex(list(everyone), fill_value=-np.inf)
                rivals = own.drop([*targets, *[source] * (bipartite == "false")])
                served += [1 + (rivals > own[x]).sum() + (rivals == own[x]).sum() / 2 for x in targets]
        chosen = task.queries.sample(range(step, step + 1), None)
        chosen = chosen[task.queries.ends[0, chosen] < (seen := task.queries.seen_before(step))]
        with torch.no_grad():
            reading, _ = next(task.replay([step]))
            scorer = task.model.served.scorer(reading, task.model.served.counts(task.timeline), seen, step)
            ranks += task.queries.ranks(chosen, scorer, -np.inf).tolist()
    assert len(ranks) > 15 and sorted(ranks) == sorted(served)


@pytest.mark.parametrize("model", [*LEARNED, "model=pair_counts", "model.residual=sdf model.aggr=attention"])
def test_later_events_change_no_earlier_score(model):
    def scores(events):
        task = task_on(events, *model.split(), "task.steps=100").eval()
        reading, _ = next(task.replay([9, 15]))  # one chunk holds the steps on both sides of the change
        seen = task.queries.seen_before(9)
        return task.model.head.scorer(reading, task.counts, seen, 9)(torch.arange(seen)).detach()

    events = table()
    later = changed_from(events, 9).assign(amount=events["amount"])  # the scaler's period must stay the same
    torch.testing.assert_close(scores(later), scores(events), atol=1e-5, rtol=1e-5)
    earlier = events.assign(target=events["target"].mask(events["time"] // 1 == 8, events["source"]))
    assert scores(earlier).shape != scores(events).shape or not torch.allclose(scores(earlier), scores(events))


def test_the_test_period_the_order_of_rows_and_the_names_change_no_weight(tmp_path):
    events = table()
    start = task_on(events).parts["test"].start
    renamed = events.assign(**{end: events[end].str[::-1] for end in ("source", "target")})
    for name, each in {"a": events, "b": changed_from(events, start), "c": renamed[::-1]}.items():
        graphmamba.fit(each, *WORDS, "task.negatives=8", run_dir=tmp_path / name)
        torch.testing.assert_close(weights(tmp_path / name), weights(tmp_path / "a"), atol=0, rtol=0)


def test_the_sampled_loss_estimates_the_loss_over_all_rivals():
    def loss(negatives):
        task = task_on(table(80, 900), f"task.negatives={negatives}", "model=head", "task.new_pair_weight=1").eval()
        reading, _ = next(task.replay([10]))
        return task, reading, torch.stack([task._losses(reading, 10).mean() for _ in range(30)]).mean().item()

    task, reading, exact = loss(1000)
    seen, true = task.queries.seen_before(10), task.queries.ends[:, task.queries.step == 10]
    source, target = true[:, true[1] < seen]
    scores = task.model.head.scorer(reading, task.counts, seen, 10)(source).masked_fill(
        source[:, None] == torch.arange(seen), -1e9
    )
    own = scores[torch.arange(len(source)), target]
    row, other = (source[:, None] == source).nonzero().T
    scores[row, target[other]] = -1e9
    assert exact == pytest.approx((torch.logaddexp(scores.logsumexp(1), own) - own).mean().item(), rel=0.01)
    assert loss(40)[2] == pytest.approx(exact, rel=0.03)


def test_a_state_waits_and_decays_and_a_silent_node_costs_nothing():
    def output(gap):
        rows = [("a", "b", 0), ("a", "b", gap), *(("c", "d", 200 + step) for step in range(20))]
        task = task_on(pd.DataFrame(rows, columns=["source", "target", "time"]).assign(amount=0), "task.steps=1").eval()
        task.model.tracker.network.encoder.weight.data[:, -3:] = 0  # it is not told the gap in any other way
        reading, _ = next(task.replay([215]))
        assert len(reading.outputs) == 2  # a and b are not in this chunk
        return reading.before(torch.tensor([0]), 215)[0, :-3]

    assert (output(1) - output(100)).norm() > 3 * (output(1) - output(2)).norm() > 0


def test_the_model_beats_every_rule_on_the_generated_log_and_states_its_sample(tmp_path, capsys):
    result = train(
        tmp_path,
        "dataset=generated_events",
        "trainer.max_epochs=6",
        "task.steps=1",
        "task.max_queries=400",
        "model.num_layers=1",
    )
    assert result["test"]["mrr"] > 1.1 * max(scores["mrr"] for scores in result["references"]["test"].values())
    assert result["test"]["queries"] == 400 < result["test"]["all_queries"]
    assert "scores are of 400 queries" in capsys.readouterr().out


@pytest.mark.parametrize("model", [*LEARNED, "model=pair_counts"])
def test_a_stream_fed_period_by_period_and_restored_equals_predict(model, tmp_path):
    events = table()
    trained = graphmamba.fit(
        events[events["time"] < 12], *WORDS, model, "trainer.max_epochs=1", run_dir=tmp_path / "run"
    )
    stream = trained.stream()
    for step in range(16):
        stream.update(events[events["time"] // 1 == step])
        if step == 7:
            stream.save(tmp_path / "state")
            stream = trained.stream(tmp_path / "state")
    with pytest.raises(DataError, match="Give whole periods, each once"):
        stream.update(events[-3:].assign(source="stranger"))
    streamed, whole = (
        x.sort_values(["source", "target"], ignore_index=True)
        for x in (stream.predict(top=99), trained.predict(events, top=99))
    )
    assert_frame_equal(streamed.drop(columns="rank"), whole.drop(columns="rank"), atol=1e-4)
    assert (
        set(whole["source"])
        == set(events["source"]) | set(events["target"])
        > set(events["source"][events["time"] < 12])
    )


def test_predict_and_a_stream_read_dates_as_training_did_and_a_mistyped_year_locks_nothing(tmp_path):
    events = table()
    times = pd.Timestamp("2024-03-20") + pd.to_timedelta(events["time"], "D")
    events["time"] = times.dt.strftime("%d/%m/%Y %H:%M")
    words = "dataset=events", "dataset.period=1d", "model=pair_counts"
    trained = graphmamba.fit(events, *words, run_dir=tmp_path)
    stray = events[:1].assign(source="nobody", time="03/04/2204 10:00")
    stream, late = trained.stream(), times >= times.min() + pd.Timedelta(days=13)
    stream.update(events[~late])
    with pytest.warns(UserWarning, match='from "nobody" to "n.*" at 2204-04-03 10:00:00'):
        stream.update(stray)
        assert_frame_equal(stream.predict(), trained.predict(pd.concat([events[~late], stray])), atol=1e-5)
    assert "nobody" in set(stream.predict()["source"])
    stream.save(tmp_path / "state")
    stream, whole = trained.stream(tmp_path / "state"), trained.predict(events)
    with pytest.warns(UserWarning, match="waits until the log reaches it"):
        stream.update(events[late])  # 02/04 to 04/04, which alone could be in February
    assert stream.next_period.startswith("2024-04-05")
    assert stream.predict()["score"].tolist() == pytest.approx(whole["score"].tolist(), abs=1e-5)


def test_predict_writes_partners_by_name_all_or_new_or_given(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    events = table().replace({"n3": "=SUM(A1)"}).rename(columns={"source": "payer"})
    events.assign(time=pd.Timestamp("2024-01-01") + pd.to_timedelta(events["time"] * 7, "D").dt.round("s")).to_csv(
        "log.csv", index=False
    )
    train(tmp_path / "run", *WORDS, "dataset.period=7d", "dataset.events=log.csv", "dataset.source_column=payer")

    def predicted(*words):
        command("predict", "run_dir=run", "events=log.csv", *words)
        return pd.read_csv("predictions.csv")

    met = {frozenset(pair) for pair in events[["payer", "target"]].replace({"=SUM(A1)": "'=SUM(A1)"}).to_numpy()}
    top, new = predicted("top=2"), predicted("top=2", "new_only=true")
    assert "for the period from 2024-04-22" in capsys.readouterr().out
    shares = [np.mean([frozenset(pair) in met for pair in x[["source", "target"]].to_numpy()]) for x in (top, new)]
    assert shares[0] > 0.9 and shares[1] == 0 and "'=SUM(A1)" in set(top["source"])
    top[::-3].to_csv("pairs.csv", index=False)
    assert predicted("pairs=pairs.csv")["score"].tolist() == pytest.approx(top["score"][::-3].tolist(), abs=1e-5)
    top.assign(target="nobody").to_csv("pairs.csv", index=False)
    assert 'line 2: the target "nobody" has no events' in refusal(
        "predict", "run_dir=run", "events=log.csv", "pairs=pairs.csv"
    )
    assert "needs events=" in refusal("predict", "run_dir=run")
    graphmamba.load("run").stream().save("state")
    with pytest.raises(RunError, match="another model"):
        graphmamba.fit(table(), *WORDS, "model=activity", run_dir="rule").stream("state")


def test_labels_over_events_are_learned_from_an_edge_feature_of_earlier_periods(tmp_path):
    events = table(40, 900)
    flagged = events["target"].str[1:].astype(int) % 5 == 0
    events["amount"] += 3 * flagged
    labels = pd.DataFrame({"node": events["target"], "time": events["time"], "label": np.where(flagged, "bad", "good")})
    labels[labels["time"] > 2][::2].to_csv(tmp_path / "labels.csv", index=False)
    words = (
        "task=temporal_node",
        f"dataset.labels={tmp_path}/labels.csv",
        "task.activity_features=false",
        "task.steps=2",
    )
    trained = graphmamba.fit(events, *WORDS, *words, "trainer.max_epochs=4", run_dir=tmp_path / "run")
    scores = metrics(tmp_path / "run")["test"]
    assert scores["average_precision"] > 0.8 > 2 * scores["share_rare"]
    predicted = trained.predict(events).set_index("node")["probability_bad"][events["target"][-30:].unique()]
    bad = predicted.index.str[1:].astype(int) % 5 == 0
    assert predicted[bad].mean() > 2 * predicted[~bad].mean()


def test_labels_over_a_series_read_the_readings_up_to_their_time_and_no_later(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    times, values = pd.date_range("2024-01-01", periods=301, freq="h"), np.random.default_rng(0).normal(size=(301, 6))
    pd.DataFrame(values[:-1], times[:-1].rename("time"), list("abcdef")).mask(np.eye(300, 6) > 0).to_csv("s.csv")
    pd.DataFrame({"source": ["a"], "target": ["b"]}).to_csv("e.csv", index=False)
    words = "dataset=csv task=temporal_node dataset.series=s.csv dataset.edges=e.csv dataset.labels=l.csv"
    precision = {}
    for name, rows in {"next": values[1:], "now": values[:-1]}.items():
        labels = pd.DataFrame(rows > 1, times[:-1].rename("time"), pd.Index(list("abcdef"), name="node")).stack()
        labels.rename("label")[::5].to_csv("l.csv")
        precision[name] = train(tmp_path / name, *words.split(), *QUICK, "model.num_layers=1", "optimizer.lr=0.02")[
            "test"
        ]["average_precision"]
    assert precision["now"] > 0.8 > 0.5 > precision["next"]
    command("predict", "run_dir=now", "series=s.csv")
    assert pd.read_csv("predictions.csv")["prediction"].tolist() == (values[-2] > 1).tolist()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("dataset=events", "needs a log"),
        (f"dataset=events task=temporal_node dataset.events={LOG} dataset.period=1d", "dataset.labels"),
        ("dataset=generated_events model.history=hops", "cannot follow nodes in time"),
        ("dataset=generated_events model=gcn model.norm=batch", "see later ones"),
        ("dataset=generated_events model.residual=sdf model.gate=per_node", "gate=encoder"),
        ("dataset=generated_events model=stid", "Choose from: activity, edgebank, evolvegcn"),
        ("dataset=generated_events model=activity model.decay=2", "model.decay=2"),
    ],
)
def test_what_has_no_meaning_is_refused(words, message, tmp_path):
    assert message in refusal("train", *words.split(), f"run_dir={tmp_path}/run")
