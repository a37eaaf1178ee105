"""The tasks on events read every value, depend on no name, and serve what validation chose."""

import numpy as np
import pandas as pd
import pytest
import torch
from pandas.testing import assert_frame_equal

from data_pipelines.events.log import new_log
from data_pipelines.events.sequence import Events, Queries, Records
from data_pipelines.events.split_log import UNCUT, split_log
from data_pipelines.events.ties import by_structure
from data_pipelines.events.user_files import read_events
from data_pipelines.tables.format import AS_FOUND
from graphmamba.data import DataError
from graphmamba.errors import SettingError
from graphmamba.runs.building import build_task
from graphmamba.runs.config import compose_training
from graphmamba.runs.settings import RunSettings
from graphmamba.tasks.events.continuous import ledger_kernels as columns
from graphmamba.tasks.events.continuous.ledger import Ledger
from graphmamba.tasks.events.next_event.negatives import earlier_pair_contest, random_contest
from graphmamba.tasks.events.snapshots.blends import Blend, choose_blend
from graphmamba.tasks.events.snapshots.seen import Seen
from graphmamba.tasks.registry import task_spec
from graphmamba.tasks.temporal_node.earlier_labels import earlier_shares
from tests.pretend_gpu import pretend_gpu

CLOSE = {"rtol": 1e-4, "atol": 1e-4}
NEXT, WEEKLY = ("task=next_event", "task.partners=3"), ("dataset.period=2", "task.partners=3")
NAMES = np.array([f"n{number:02}" for number in range(16)])


def daily(seed=0, events=240):
    """Eight events a day, among them loops, repeats and replies."""
    random = np.random.default_rng(seed)
    source = random.integers(16, size=events)
    target = (source + random.choice([0, 1, 2, 5, 7, 15], events)) % 16
    amount = random.normal(50, 10, events).round(1)
    return pd.DataFrame(
        {"source": NAMES[source], "target": NAMES[target], "time": np.arange(events) // 8, "amount": amount}
    )


LOG = daily()
OTHER = dict(zip(NAMES, NAMES[::-1], strict=True))


def task_on(tables, *words):
    torch.manual_seed(0)
    start = ["dataset=events", "dataset.features=amount"] if "events" in tables else ["dataset=python"]
    return build_task(RunSettings(**compose_training([*start, *words])), given=tables).eval()


def served(task, **reading):
    return task_spec(task.settings.name).predictor(task.model, reading)


def log_of(table):
    return new_log(read_events(table, None, None, ["amount"], AS_FOUND), *UNCUT)


@pytest.fixture(scope="module", params=[NEXT, WEEKLY], ids=["next_event", "future_link"])
def linker(request):
    return task_on({"events": LOG}, *request.param)


@pytest.mark.parametrize("seed", range(8))
def test_the_ledger_answers_alike_however_its_nodes_are_numbered(seed):
    random, answers = np.random.default_rng(seed), []
    source, target = random.integers(12, size=(2, 20 + 20 * seed))
    time, asked = np.arange(len(source)) // 15 * 1.0, np.indices((12, 12)).reshape(2, -1)
    for number in (np.arange(12), random.permutation(12)):
        events = Events.of(Records(number[source], number[target], time, np.zeros((len(time), 0))))
        ledger = Ledger([4, 8, 16, 32], (1, 100), False, 3)
        answers.append(ledger.read(events, Queries(*number[asked], np.full(144, 99.0)))[1].features)
    torch.testing.assert_close(*answers)


def test_simultaneous_partners_share_a_rank_and_a_reply_has_no_direction():
    """0 wrote to 1 and to 2 at once, and at that time 3 and 4 wrote to each other."""
    events = Events.of(Records(np.array([0, 0, 3, 4]), np.array([1, 2, 4, 3]), np.zeros(4), np.zeros((4, 0))))
    asked = Queries(np.array([0, 0, 3]), np.array([1, 2, 4]), np.ones(3))
    features = Ledger([1, 2, 4, 8], (1, 100), False, 6).read(events, asked)[1].features
    assert features[:, columns.RANKS].tolist() == [6 / 1.5, 6 / 1.5, 6]
    assert features[:, columns.SAME_WAY].tolist() == [1, 1, 0.5]


def test_other_names_and_another_order_of_rows_change_no_score(linker):
    model, pairs = served(linker), pd.MultiIndex.from_product([NAMES, NAMES]).to_frame(False, ["source", "target"])
    found = model.predict(LOG.replace(OTHER).sample(frac=1, random_state=0), pairs=pairs.replace(OTHER))
    assert_frame_equal(found.replace(OTHER), model.predict(LOG, pairs=pairs), **CLOSE)


@pytest.mark.parametrize("words", [NEXT, WEEKLY])
def test_other_names_change_no_choice_among_equal_scores(words):
    model = served(task_on({"events": LOG}, *words, "model=edgebank"))
    found = model.predict(LOG.replace(OTHER), top=2).replace(OTHER).sort_values(["source", "rank"], ignore_index=True)
    assert_frame_equal(found, model.predict(LOG, top=2))


def test_training_reads_one_log_whatever_its_names_its_order_of_rows_and_its_test_period():
    later = LOG.assign(target=LOG["target"].mask(LOG.index >= 200, "a"))
    own, *others = (by_structure(log_of(x), 200).log for x in (LOG, LOG.replace(OTHER)[::-1], later))
    for log, rows in zip(others, (240, 200), strict=True):
        assert torch.equal(log.ends[:, :rows], own.ends[:, :rows]) and torch.equal(
            log.features[:rows], own.features[:rows]
        )
    assert [OTHER[name] for name in others[0].nodes.names] == list(own.nodes.names)


def test_nodes_of_the_test_period_are_validation_negatives_only_under_a_published_protocol():
    data = split_log(log_of(LOG.assign(target=LOG["target"].mask(LOG.index >= 220, LOG.index.astype(str)))))
    for contest in (random_contest(data, "val"), earlier_pair_contest(data, "val", inductive=True)):
        assert contest.target.max() < len(NAMES)
    assert random_contest(data, "test").target.max() >= len(NAMES)
    assert random_contest(type(data)(data.log, data.hidden, False, published=True), "val").target.max() >= len(NAMES)


def test_a_run_is_not_tested_on_what_its_first_model_saw():
    log = split_log(log_of(LOG)).log
    seen = Seen.of(log, 2)
    seen.refuse_test(log, 2)
    seen.refuse_test(split_log(log_of(LOG.replace(NAMES, NAMES + "x")), [10, 20]).log, 2)
    with pytest.raises(SettingError, match="has seen this log up to 25"):
        seen.refuse_test(split_log(log_of(LOG), [10, 20]).log, 2)


@pytest.mark.filterwarnings("ignore:.*far outside the usual values")
def test_far_features_keep_their_order_and_their_digits(linker):
    metadata = task_on(
        {"events": LOG.assign(amount=1e9 + LOG["amount"].mask(LOG.index == 7, 1e12))}, *WEEKLY
    ).model.metadata
    mean, deviation = LOG["amount"][:176].mean(), LOG["amount"][:176].std()
    scaled = metadata.standardised(1e9 + mean + deviation * torch.tensor([[0], [1], [500], [900]], dtype=torch.float64))
    assert scaled[:, 0].tolist() == pytest.approx([0, 1, 10 + np.arcsinh(490), 10 + np.arcsinh(890)], abs=0.1)
    with pytest.warns(UserWarning, match='has 5000 for "amount".* used as it is'):
        first, second = (served(linker).predict(LOG.replace({LOG["amount"][239]: x}))["score"] for x in (5000, 9000))
    assert not first.equals(second)


def test_a_declared_code_is_a_missing_feature_in_training_and_in_prediction(linker):
    coded, empty = (LOG.assign(amount=LOG["amount"].mask(LOG.index % 3 == 0, x)) for x in (-999, np.nan))
    assert_frame_equal(served(linker, missing_values=[-999]).predict(coded), served(linker).predict(empty))
    words = NEXT if linker.settings.name == "next_event" else WEEKLY
    features = task_on({"events": coded}, *words, "model=activity", "dataset.missing_values=[-999]").data
    assert getattr(features, "log", features).features.isnan().sum() == 80


def test_a_stream_goes_on_before_a_mistyped_time_and_reads_it_when_it_is_due(linker, tmp_path):
    model, log = (
        served(linker),
        pd.concat([LOG, LOG.assign(time=LOG["time"] + 30), daily(1).assign(time=LOG["time"] + 60)]),
    )
    stray = pd.DataFrame({"source": ["early"], "target": ["n01"], "time": [86], "amount": [50]})
    stream = model.stream()
    stream.update(log[log["time"] < 50])
    stream.update(stray)
    assert_frame_equal(stream.predict(), model.predict(pd.concat([log[log["time"] < 50], stray])), **CLOSE)
    with pytest.raises(DataError, match="row 2"):
        stream.update(log[log["time"] == 50].astype({"amount": str}).assign(amount=["1", "x", *"111111"]))
    with pytest.warns(UserWarning, match="waits until the log reaches it"):
        stream.update(log[log["time"].between(50, 59)])
    stream.save(tmp_path / "state")
    stream = model.stream(tmp_path / "state")
    assert_frame_equal(stream.predict(), model.predict(log[log["time"] < 60]), **CLOSE)
    stream.update(log[log["time"] >= 60])
    assert_frame_equal(stream.predict(), model.predict(pd.concat([log, stray])), **CLOSE)


def test_a_blend_is_chosen_only_where_a_rule_wins_and_by_its_worst_score():
    rules, signs = {"a": {"mrr": 0.5, "loss": 3}, "b": {"mrr": 0.1, "loss": 2}}, {"mrr": 1, "loss": -1}
    assert choose_blend({"mrr": 0.5, "loss": 1}, rules, signs, pytest.fail) is None
    found = choose_blend(
        {"mrr": 0.4, "loss": 1}, rules, signs, lambda all: [{"mrr": x.share, "loss": 1 + x.share} for x in all]
    )
    assert found == Blend(rule="a", share=0.8)


@pytest.mark.parametrize("words", [NEXT, WEEKLY])
def test_an_untrained_network_is_served_with_the_rule_that_beats_it(words, tmp_path):
    task, pairs = task_on({"events": LOG}, *words), LOG[:20][["source", "target"]]
    if words is WEEKLY:
        task.model.head.direct.weight.data *= -1  # it would start near pair_counts
    alone = served(task).predict(LOG, pairs=pairs)["score"]
    with torch.no_grad():
        task.calibrate()
        assert task.scores("val")["mrr"] >= 0.99 * max(x["mrr"] for x in task.reference_scores("val").values())
    blend, stream = task.described()["blend"], served(task).stream()
    stream.update(LOG[:160])
    stream.save(tmp_path / "state")
    stream = served(task).stream(tmp_path / "state")
    stream.update(LOG[160:])
    rule = served(task_on({"events": LOG}, *words, f"model={blend['rule']}")).predict(LOG, pairs=pairs)["score"]
    expected = (1 - blend["share"]) * alone + blend["share"] * np.log(rule.clip(lower=1e-30))
    assert stream.predict(pairs=pairs)["score"].tolist() == pytest.approx(expected.tolist(), abs=1e-3)


def test_earlier_shares_worked_by_hand():
    labelled, asked = (np.array(list("aab")), np.array([1, 2, 1])), (np.array(list("aac")), np.array([2, 3, 3]))
    shares = earlier_shares(labelled, torch.tensor([0, 1, 1]), asked, torch.tensor([0.8, 0.2]))
    torch.testing.assert_close(shares, torch.tensor([[0.9, 0.1], [0.6, 0.4], [0.8, 0.2]]))


READINGS = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 16)), pd.RangeIndex(30, name="time"), NAMES)
STICKY = LOG.assign(label=np.where(LOG["source"].isin(NAMES[::5]), "bad", "good"))
OF_NODES = STICKY.rename(columns={"source": "node"})[["node", "time", "label"]].drop_duplicates()
LABELLED = {
    "events": ({"events": LOG, "labels": STICKY}, ()),
    "snapshots": ({"events": LOG, "labels": OF_NODES}, ("dataset.period=1",)),
    "series": ({"series": READINGS, "labels": OF_NODES, "edges": LOG[["source", "target"]][:3]}, ()),
}


@pytest.mark.parametrize("kind", LABELLED)
def test_labels_that_stick_to_their_nodes_are_served_with_the_earlier_ones(kind):
    tables, words = LABELLED[kind]
    task, history = task_on(tables, "task=temporal_node", *words), next(iter(tables.values()))
    with torch.no_grad():
        task.calibrate()
        assert (
            task.scores("val")["average_precision"]
            == 1
            > task.reference_scores("val")["without labels"]["average_precision"]
        )
    found = served(task).predict(history, labels=tables["labels"])[-16:]
    assert ((found["prediction"] == "bad") == found.iloc[:, 0].isin(NAMES[::5])).all()
    with pytest.warns(UserWarning, match="Give the labels so far"):
        assert not served(task).predict(history)[-16:].equals(found)


@pytest.mark.parametrize("kind", ["events", "series"])
def test_labels_with_decimals_are_quantities_and_a_ridge_that_wins_is_served(kind):
    if kind == "events":
        tables, expected = (
            {"events": LOG, "labels": LOG.assign(label=2 * LOG["amount"] + 0.25)},
            2 * LOG["amount"] + 0.25,
        )
    else:
        readings = pd.concat([READINGS] * 8, ignore_index=True).rename_axis("time")
        labels = (100 + 5 * readings).reset_index().melt("time", var_name="node", value_name="label")
        tables, expected = {"series": readings[NAMES[:1]], "labels": labels[:240]}, 100 + 5 * readings.iloc[-1, :1]
    task = task_on(tables, "task=temporal_node")
    with torch.no_grad():
        task.calibrate()
    found = served(task).predict(next(iter(tables.values())))
    assert found["prediction"].tolist() == pytest.approx(expected.tolist(), abs=1)


def test_a_rare_class_is_predicted_though_it_is_never_the_likeliest_and_the_test_period_lacks_it():
    is_rare = (LOG.index % 20 == 0) & (LOG["time"] < 25)
    task = task_on({"events": LOG, "labels": LOG.assign(label=np.where(is_rare, "fraud", "ok"))}, "task=temporal_node")
    task.outputs = lambda part: torch.tensor([[0.01, 0.99], [0.3, 0.7]]).log()[1 - task.y[task.rows[part]]]
    task.calibrate()
    assert task.scores("val")["macro_f1"] == task.scores("test")["accuracy"] == 1


def test_nanoseconds_come_back_as_they_went_in():
    log = STICKY.assign(time=1_700_000_000_000_000_001 + LOG["time"] * 10**9 + LOG.index * 3)[::-1].reset_index(
        drop=True
    )
    labeller = served(task_on({"events": log, "labels": log}, "task=temporal_node", "model=head"))
    linker = served(task_on({"events": log}, *NEXT, "model=edgebank"))
    for found in (labeller.predict(log), labeller.stream().update(log), linker.predict(log, pairs=log)):
        assert found["time"].tolist() == log["time"].tolist()


@pytest.mark.filterwarnings("ignore:The run's scores are of a blend")
@pytest.mark.parametrize("kind", [*LABELLED, "next_event", "future_link"])
def test_predictors_and_streams_answer_on_a_gpu_as_on_the_cpu(kind, tmp_path, monkeypatch):
    monkeypatch.setattr("graphmamba.tasks.events.future_link.predictor.FEW_TARGETS", 0)
    tables, words = LABELLED.get(kind, ({"events": LOG}, NEXT if kind == "next_event" else WEEKLY))
    task = task_on(tables, *words, *["task=temporal_node"] * (kind in LABELLED), "model.num_layers=1")
    with torch.no_grad():
        task.calibrate()
    history, model = next(iter(tables.values())), served(task)
    expected = model.predict(history)
    with pretend_gpu():
        assert_frame_equal(model.to("gpu").predict(history), expected, **CLOSE)
        if kind != "series":
            stream = model.stream()
            stream.update(history[:160])
            stream.save(tmp_path / "state")
            found = (stream := model.stream(tmp_path / "state")).update(history[160:])
            found = found.set_axis(range(160, 240)) if kind == "events" else stream.predict()
            assert_frame_equal(found, expected.loc[found.index], **CLOSE)
