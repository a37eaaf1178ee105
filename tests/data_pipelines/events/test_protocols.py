"""DyGLib's split and negatives, a user's own, and TGB's."""

import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from torchmetrics.functional.classification import binary_auroc, binary_average_precision

from data_pipelines.errors import DataError
from data_pipelines.events import benchmarks
from data_pipelines.events.generated import friendships
from data_pipelines.events.splits import split_log
from graphmamba.runs.config import compose_training
from graphmamba.tasks.events.next_event.evaluation import batch_means, batched_edgebank
from graphmamba.tasks.events.next_event.negatives import batches, draw_negatives
from graphmamba.tasks.registry import task_spec


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("name", "window", "published"), [("uci", None, 76.20), ("enron", 0.15, 83.53), ("wikipedia", None, 90.37)]
)
def test_edgebank_has_its_published_average_precision(name, window, published):
    data = benchmarks.dyglib(getattr(benchmarks, name.upper()))
    scores = batch_means(batched_edgebank(data, draw_negatives(data, "test"), window))
    assert round(100 * scores["average_precision"], 2) == published


def test_scores_are_means_over_batches_and_ties_share_a_threshold():
    scores = np.random.default_rng(0).integers(6, size=(2, 450)) / 8 + [[0.125], [0]]
    expected = []
    for batch in (slice(0, 200), slice(200, 400), slice(400, 450)):
        x = torch.from_numpy(scores[:, batch].flatten())
        y = (torch.arange(len(x)) < len(x) // 2).long()
        expected.append([float(binary_average_precision(x, y)), float(binary_auroc(x, y))])
    assert list(batch_means(scores).values()) == pytest.approx(np.mean(expected, 0).tolist())


@pytest.mark.parametrize("inductive", [False, True])
def test_hard_negatives_met_before_the_batch_and_not_during_it(inductive):
    data = split_log(friendships(200, 5000))
    pairs, negatives = (
        list(zip(*data.log.ends.tolist(), strict=True)),
        draw_negatives(data, "test", "_inductive" if inductive else "_historical"),
    )
    drawn = list(zip(negatives.source.tolist(), negatives.target.tolist(), strict=True))
    for batch in batches(len(drawn)):
        first, last = negatives.rows[batch][[0, -1]]
        allowed = set(pairs[:first]) - set(pairs[first : last + 1]) - set(pairs[: negatives.rows[0] * inductive])
        assert len(set(drawn[batch]) & allowed) >= min(len(allowed), len(drawn[batch]))
        assert set(drawn[batch]).isdisjoint(pairs[first : last + 1])


def users(*words):
    log = pd.DataFrame({"source": list("abababab"), "target": list("bccacdcd")})
    log["time"] = pd.date_range("2024-01-01", periods=8)
    config = compose_training(["dataset=events", "task=next_event", *words])
    return task_spec("next_event").load_data(config, {"events": log})


def test_a_users_split_times_belong_to_the_earlier_part():
    assert users("dataset.split=[2024-01-03,2024-01-05]").log.step.tolist() == [0, 0, 0, 1, 1, 2, 2, 2]
    with pytest.raises(DataError, match="leaves a part without events"):
        users("dataset.split=[2024-01-05,2024-01-03]")


def test_a_users_negatives_go_with_the_events_of_their_source_and_time(tmp_path):
    file = tmp_path / "negatives.csv"
    file.write_text("source,target,time\nb,a,2024-01-06\nb,c,2024-01-06\na,d,2024-01-07\n")
    assert users(f"dataset.negatives={file}", "dataset.split=[2024-01-05,2024-01-06]").negatives.tolist() == [
        [5, 5, 6],
        [0, 2, 3],
    ]
    file.write_text("source,target,time\na,d,2024-01-06\n")
    with pytest.raises(DataError, match="has no event of that source and time"):
        users(f"dataset.negatives={file}")


def test_tgb_keeps_its_split_and_its_negatives(monkeypatch):
    """Against a stand-in with the attributes of TGB's ``LinkPropPredDataset``."""
    time = np.arange(8)
    dataset = SimpleNamespace(
        full_data={
            "sources": time % 2,
            "destinations": 10 + time % 3,
            "timestamps": time,
            "edge_feat": np.ones((8, 2)),
        },
        train_mask=time < 4,
        val_mask=(time >= 4) & (time < 6),
        load_val_ns=lambda: None,
        load_test_ns=lambda: None,
        negative_sampler=SimpleNamespace(query_batch=lambda s, d, t, split_mode: [[10 + (t[0] + 1) % 3]]),
    )
    monkeypatch.setitem(
        sys.modules, "tgb.linkproppred.dataset", SimpleNamespace(LinkPropPredDataset=lambda name: dataset)
    )
    data = benchmarks.tgb("tgbl-wiki")
    assert data.log.step.tolist() == [0, 0, 0, 0, 1, 1, 2, 2]
    assert [(row, data.log.nodes.names[node]) for row, node in data.negatives.T.tolist()] == [
        *((4, "12"), (5, "10"), (6, "11"), (7, "12"))
    ]
