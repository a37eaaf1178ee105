from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from pandas.testing import assert_frame_equal

import graphmamba
from graphmamba.data import DataError
from graphmamba.errors import RunError
from graphmamba.tasks.events.blends import Blend
from tests.commands import QUICK, command, refusal, train, weights
from tests.tasks.events import logs
from tests.tasks.events.logs import friends, listed, served, stirred

LEARNED = ["model=graphmamba", "model.update=gru", "model=gcn", "model=evolvegcn", "model=head"]
WORDS = ("dataset=events", "dataset.period=1", "dataset.features=amount", *QUICK)
LOG = Path(__file__).parents[3] / "examples/messages.csv"


def table(nodes=40, events=500, periods=16):
    """A log with an empty period."""
    return friends(nodes, events, periods).query("time // 1 != 5")


def task_on(events, *words):
    return logs.task_on(events, "dataset.period=1", *words)


def changed_from(events, time):
    """Other events from ``time`` on, between other nodes, some of them new."""
    late, random = events["time"] >= time, np.random.default_rng(1)
    other = {
        end: events[end].mask(late, random.choice(["n3", "n9", "a", "b", "c"], len(events)))
        for end in ("source", "target")
    }
    return events.assign(**other, amount=events["amount"].mask(late, 1000))


def test_ranks_worked_by_hand():
    """Before step 8, a wrote to b twice and to c once. Then it writes to c, to d, and to e, who is new."""
    rows = [("a", "b", 0), ("a", "b", 1), ("a", "c", 1), *[("d", "f", 2)] * 14, *[("f", "d", 4)] * 3, ("f", "d", 6)]
    rows += [("a", "c", 8), ("a", "d", 8), ("a", "e", 8)]
    task = task_on(listed(rows), "model=edgebank")
    # Its rivals are b and f alone. c ties with b; d and e are below b, and tie with f.
    expected = {"mrr_repeated": 1 / 1.5, "mrr_new": 1 / 2.5, "mrr": (1 / 1.5 + 2 / 2.5) / 3, "hits_at_10": 1}
    assert {key: task.scores("test")[key] for key in expected} == pytest.approx(expected)
    assert task.scores("test")["mrr_new_only"] == pytest.approx(1 / 1.5)
    rules = task.reference_scores("test")
    assert rules["pair_counts"]["mrr"] == pytest.approx((1 / 2 + 1 / 2.5 + 1 / 3) / 3)
    assert rules["activity"]["mrr"] == pytest.approx((1 / 3 + 1 / 1.5 + 1 / 3) / 3)


@pytest.mark.parametrize(("bipartite", "new_only"), [("false", False), ("true", True)])
def test_retrieval_gives_exact_scores_and_states_its_recall(bipartite, new_only, monkeypatch):
    for name, value in {"predictor.FEW_TARGETS": 0, "retrieval.BLOCK": 4, "retrieval.FAVOURITES": -3}.items():
        monkeypatch.setattr(f"graphmamba.tasks.events.future_link.{name}", value)
    events = table(200, 900)
    task = task_on(events, "model=head", f"dataset.bipartite={bipartite}")
    task.model.metadata = task.model.metadata.with_blend(Blend(rule="activity", share=0.5) if new_only else None)
    stream = served(task).stream()
    stream.update(events)
    found, exact = stream.predict(top=3, new_only=new_only), stream.predict(top=999, new_only=new_only, exact=True)
    both = found.merge(exact, on=["source", "target"])
    assert len(both) == len(found) == 3 * exact["source"].nunique()
    np.testing.assert_allclose(both["score_x"], both["score_y"], atol=1e-5)
    assert stream.recall(top=3, new_only=new_only, sample=999) == pytest.approx((both["rank_y"] <= 3).mean())
    assert (both["rank_y"] <= 3).mean() > 0.8


@pytest.mark.parametrize("bipartite", ["false", "true"])
def test_ranking_in_blocks_equals_ranking_the_served_scores_one_by_one(bipartite, monkeypatch):
    events = table()
    monkeypatch.setattr("graphmamba.tasks.events.future_link.ranking.BLOCK", 200)
    task = stirred(task_on(events, f"dataset.bipartite={bipartite}", "model.num_layers=1"))
    everyone = set(events["target"]) | (set() if bipartite == "true" else set(events["source"]))
    trained, ranks, expected = served(task), [], []
    for step in task.parts["test"]:
        scores = trained.predict(events[events["time"] < step], top=1000).set_index(["source", "target"])["score"]
        true = events[(events["time"] // 1 == step) & ((events["source"] != events["target"]) | (bipartite == "true"))]
        for source, targets in true.groupby("source")["target"].agg(set).items():
            if source in scores.index:  # a source that is new has no row to compare with
                own = scores[source].reindex(list(everyone), fill_value=-np.inf)
                rivals = own.drop([*targets, *[source] * (bipartite == "false")])
                expected += [1 + (rivals > own[x]).sum() + (rivals == own[x]).sum() / 2 for x in targets]
        chosen = task.links.within(step, step + 1)
        chosen = chosen[task.links.ends[0, chosen] < (seen := task.links.seen_before(step))]
        with torch.no_grad():
            outputs, _ = next(task.model.tracker.replay(task.timeline, [step]))
            scorer = task.model.scorer(outputs, task.counts, step, seen)
            ranks += task.links.ranks(chosen, scorer, len(task.events.nodes)).tolist()
    assert len(ranks) > 15 and sorted(ranks) == sorted(expected)


@pytest.mark.parametrize("model", [*LEARNED, "model=pair_counts", "model.residual=sdf model.aggr=attention"])
def test_later_events_change_no_earlier_score(model):
    def scores(events):
        task = task_on(events, *model.split(), "task.steps=100").eval()
        outputs, _ = next(
            task.model.tracker.replay(task.timeline, [9, 15])
        )  # one chunk holds the steps on both sides of the change
        seen = task.links.seen_before(9)
        return task.model.scorer(outputs, task.counts, 9, seen)(torch.arange(seen)).detach()

    events = table()
    later = changed_from(events, 9).assign(amount=events["amount"])  # the scaler's period must stay the same
    torch.testing.assert_close(scores(later), own := scores(events), atol=1e-5, rtol=1e-5)
    earlier = events.assign(target=events["target"].mask(events["time"] // 1 == 8, events["source"]))
    assert (other := scores(earlier)).shape != own.shape or not torch.allclose(other, own)


def test_the_test_period_the_order_of_rows_and_the_names_change_no_weight(tmp_path):
    events = table()
    start = task_on(events).parts["test"].start
    renamed = events.assign(**{end: events[end].str[::-1] for end in ("source", "target")})
    for name, each in {"a": events, "b": changed_from(events, start), "c": renamed[::-1]}.items():
        graphmamba.fit(
            each,
            *WORDS,
            "task.negatives=8",
            "task.max_queries=5",
            "task.calibrate=false",
            "model.num_layers=1",
            run_dir=tmp_path / name,
        )
        torch.testing.assert_close(weights(tmp_path / name), weights(tmp_path / "a"), atol=0, rtol=0)


def test_the_sampled_loss_estimates_the_loss_over_all_rivals():
    def loss(negatives, draws):
        task = task_on(table(80, 900), f"task.negatives={negatives}", "model=head", "task.new_pair_weight=1").eval()
        outputs, _ = next(task.model.tracker.replay(task.timeline, [10]))
        return task, outputs, torch.stack([task.link_losses(outputs, 10).mean() for _ in range(draws)]).mean().item()

    task, outputs, exact = loss(1000, 1)
    seen, true = task.links.seen_before(10), task.links.ends[:, task.links.step == 10]
    source, target = true[:, true[1] < seen]
    scores = task.model.scorer(outputs, task.counts, 10, seen)(source).masked_fill(
        source[:, None] == torch.arange(seen), -1e9
    )
    own = scores[torch.arange(len(source)), target]
    row, other = (source[:, None] == source).nonzero().T
    scores[row, target[other]] = -1e9
    assert exact == pytest.approx((torch.logaddexp(scores.logsumexp(1), own) - own).mean().item(), rel=0.01)
    assert loss(40, 20)[2] == pytest.approx(exact, rel=0.03)


@pytest.mark.filterwarnings("ignore:.*lies far from the other events")
def test_a_state_waits_and_decays_and_a_silent_node_costs_nothing():
    def output(gap):
        rows = [("a", "b", 0), ("a", "b", gap), *(("c", "d", 200 + step) for step in range(20))]
        task = task_on(listed(rows), "task.steps=1").eval()
        task.model.tracker.network.encoder.weight.data[:, -3:] = 0  # it is not told the gap in any other way
        outputs, _ = next(task.model.tracker.replay(task.timeline, [215]))
        assert len(outputs.cells[0]) == 2  # a and b are not in this chunk
        return outputs.before(torch.tensor([0]), 215)[0, :-3]

    soon, later, much_later = map(output, (1, 2, 100))
    assert (soon - much_later).norm() > 3 * (soon - later).norm() > 0


def test_the_model_beats_every_rule_on_the_generated_log_and_states_its_sample(tmp_path, capsys):
    result = train(
        tmp_path,
        "dataset=generated_events",
        "trainer.max_epochs=4",
        "task.max_val_queries=50",
        "task.steps=1",
        "task.max_queries=400",
        "model.num_layers=1",
    )
    assert result["test"]["mrr"] > 1.1 * max(scores["mrr"] for scores in result["references"]["test"].values())
    assert result["test"]["queries"] == 400 < result["test"]["all_queries"]
    assert "ranks are of 400 queries" in capsys.readouterr().out


@pytest.mark.parametrize("model", [*LEARNED, "model=pair_counts"])
def test_a_stream_fed_whole_periods_and_restored_equals_predict(model, tmp_path):
    events = table()
    trained = served(stirred(task_on(events[events["time"] < 12], model)))
    stream = trained.stream()
    for step, end in pairwise([0, 1, 5, 6, 8, 9, 15, 16]):
        stream.update(events[events["time"].between(step, end, "left")])
        if end == 8:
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
    trained = graphmamba.fit(events, *words, "task.max_queries=5", run_dir=tmp_path)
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
    train(
        tmp_path / "run",
        *WORDS,
        "dataset.period=7d",
        "dataset.events=log.csv",
        "dataset.source_column=payer",
        "model=head",
    )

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
        served(task_on(table(), "model=activity")).stream("state")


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
