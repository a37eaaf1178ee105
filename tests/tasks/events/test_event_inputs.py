"""The tasks on events read every value, depend on no name, and serve what validation chose."""

import numpy as np
import pandas as pd
import pytest
import torch
from pandas.testing import assert_frame_equal

from data_pipelines.events.log import UNCUT, new_log
from data_pipelines.events.splits import split_log
from data_pipelines.events.ties import by_structure
from data_pipelines.events.user_files import read_events
from data_pipelines.tables.format import AS_FOUND
from graphmamba.data import DataError
from graphmamba.errors import SettingError
from graphmamba.ops.jit.kernel import Kernel
from graphmamba.tasks.events.blends import Blend, choose_blend
from graphmamba.tasks.events.continuous.metadata import events_of
from graphmamba.tasks.events.metadata import TrainedSpan
from graphmamba.tasks.events.next_event.negatives import draw_negatives
from graphmamba.tasks.events.snapshots.timeline import EventTimeline
from tests.pretend_gpu import pretend_gpu
from tests.tasks.events.logs import (
    CLOSE,
    LOG,
    NAMES,
    NEXT,
    STICKY,
    TASKS,
    WEEKLY,
    daily,
    served,
    stirred,
    task_on,
)

OTHER = dict(zip(NAMES, NAMES[::-1], strict=True))


def log_of(table):
    return new_log(read_events(table, None, None, ["amount"], AS_FOUND), *UNCUT)


@pytest.fixture(scope="module", params=[NEXT, WEEKLY], ids=["next_event", "future_link"])
def linker(request):
    return task_on(LOG, *request.param)


def test_other_names_and_another_order_of_rows_change_no_score(linker):
    model, pairs = served(linker), pd.MultiIndex.from_product([NAMES, NAMES]).to_frame(False, ["source", "target"])
    found = model.predict(LOG.replace(OTHER).sample(frac=1, random_state=0), pairs=pairs.replace(OTHER))
    assert_frame_equal(found.replace(OTHER), model.predict(LOG, pairs=pairs), **CLOSE)


@pytest.mark.parametrize("words", [NEXT, WEEKLY])
def test_other_names_change_no_choice_among_equal_scores(words):
    model = served(task_on(LOG, *words, "model=edgebank"))
    found = model.predict(LOG.replace(OTHER), top=2).replace(OTHER).sort_values(["source", "rank"], ignore_index=True)
    assert_frame_equal(found, model.predict(LOG, top=2))


def test_training_reads_one_log_whatever_its_names_its_order_of_rows_and_its_test_period():
    later = LOG.assign(target=LOG["target"].mask(LOG.index >= 200, "a"))
    own, *others = (by_structure(log_of(x), 200)[0] for x in (LOG, LOG.replace(OTHER)[::-1], later))
    for log, rows in zip(others, (240, 200), strict=True):
        assert torch.equal(log.ends[:, :rows], own.ends[:, :rows]) and torch.equal(
            log.features[:rows], own.features[:rows]
        )
    assert [OTHER[name] for name in others[0].nodes.names] == list(own.nodes.names)


def test_nodes_of_the_test_period_are_validation_negatives_only_under_a_published_protocol():
    data = split_log(log_of(LOG.assign(target=LOG["target"].mask(LOG.index >= 220, LOG.index.astype(str)))))
    for contest in (draw_negatives(data, "val"), draw_negatives(data, "val", "_inductive")):
        assert contest.target.max() < len(NAMES)
    assert draw_negatives(data, "test").target.max() >= len(NAMES)
    assert draw_negatives(type(data)(data.log, data.hidden, False, published=True), "val").target.max() >= len(NAMES)


def test_a_run_is_not_tested_on_what_its_first_model_saw():
    log = split_log(log_of(LOG)).log
    seen = TrainedSpan.of(log, 2)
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
    task, pairs = task_on(LOG, *words), LOG[:20][["source", "target"]]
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
    rule = served(task_on(LOG, *words, f"model={blend['rule']}")).predict(LOG, pairs=pairs)["score"]
    expected = (1 - blend["share"]) * alone + blend["share"] * np.log(rule.clip(lower=1e-30))
    assert stream.predict(pairs=pairs)["score"].tolist() == pytest.approx(expected.tolist(), abs=1e-3)


def test_nanoseconds_come_back_as_they_went_in():
    log = STICKY.assign(time=1_700_000_000_000_000_001 + LOG["time"] * 10**9 + LOG.index * 3)[::-1].reset_index(
        drop=True
    )
    labeller = served(task_on({"events": log, "labels": log}, "task=temporal_node", "model=head"))
    linker = served(task_on({"events": log}, *NEXT, "model=edgebank"))
    for found in (labeller.predict(log), labeller.stream().update(log), linker.predict(log, pairs=log)):
        assert found["time"].tolist() == log["time"].tolist()


@pytest.mark.filterwarnings("ignore:The run's scores are of a blend")
@pytest.mark.parametrize("kind", TASKS)
def test_predictors_and_streams_answer_on_a_gpu_as_on_the_cpu(kind, tmp_path, monkeypatch):
    monkeypatch.setattr("graphmamba.tasks.events.future_link.predictor.FEW_TARGETS", 0)
    tables, words = TASKS[kind]
    task = task_on(tables, *words, "model.num_layers=1")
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


@pytest.mark.parametrize("kind", TASKS)
def test_no_fused_kernel_runs_under_the_reference_backend(kind, monkeypatch):
    tables, words = TASKS[kind]
    task = task_on(tables, *words, "model.backend=reference", "model.num_layers=1", "task.dropout=0.5")
    monkeypatch.setattr(Kernel, "__call__", lambda *_: pytest.fail("A fused kernel has run."))
    task.train().loss(0).backward()
    assert len(served(task.eval()).predict(next(iter(tables.values()))[:40]))


def test_given_sources_get_the_rows_that_they_have_among_all(linker):
    every, some = served(linker).predict(LOG), served(linker).predict(LOG, sources=["n07", "n03"])
    assert_frame_equal(some, every[every["source"].isin(["n03", "n07"])].reset_index(drop=True), **CLOSE)


@pytest.mark.parametrize("kind", ["future_link", "snapshots", "next_event", "events"])
def test_a_model_in_a_users_own_loop_gives_what_it_serves_and_gradients(kind):
    tables, words = TASKS[kind]
    task = stirred(task_on(tables, *words, "model.num_layers=1"))
    model, log, column = task.model, log_of(LOG), "probability_bad" if "labels" in tables else "score"
    if kind in ("future_link", "snapshots"):
        log, metadata = getattr(task.data, "history", task.data), getattr(model.metadata, "events", model.metadata)
        timeline, node = EventTimeline(log, metadata.standardised(log.features)), log.nodes.names.index("n01")
        (outputs, _), counts, nodes = (
            next(model.tracker.replay(timeline, [15])),
            model.counts(timeline),
            torch.tensor([node]),
        )
        if kind == "snapshots":
            found, expected = model(outputs, counts, nodes, 15).softmax(1)[:, 0], served(task).predict(LOG)[1:2]
        else:
            pairs = pd.DataFrame({"source": "n01", "target": log.nodes.names})
            found, expected = model(outputs, counts, nodes, 15)[0], served(task).predict(LOG, pairs=pairs)
    else:
        events, state = events_of(log, model.scorer.metadata.table), model.start()
        found = torch.cat(
            [model(state, events[rows].distinct(), events[rows]) for rows in (slice(80), slice(80, None))]
        )
        found = found if kind == "next_event" else found.softmax(1)[:, 0]
        expected = served(task).predict(LOG, **{"pairs": LOG} if kind == "next_event" else {}).iloc[log.given]
    assert found.tolist() == pytest.approx(expected[column].tolist(), abs=1e-4)
    found.sum().backward()
    assert all(weight.grad is not None for weight in model.parameters())
