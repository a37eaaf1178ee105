import pandas as pd
import pytest
import torch
from torch_geometric.data import TemporalData

from data_pipelines.errors import DataError
from data_pipelines.events.benchmarks import bitcoin_otc, bitcoin_otc_distrust, collegemsg
from data_pipelines.events.labels import LabelFile
from data_pipelines.events.log import new_log
from data_pipelines.events.splits import split_steps
from data_pipelines.events.user_files import read_events
from data_pipelines.tables.format import AS_FOUND, TableFormat
from graphmamba.tasks.sources.fingerprints import fingerprint

EVENTS = pd.DataFrame(
    {
        "source": ["7", "007", "7", "NA"],
        "target": ["007", "NA", "007", "7"],
        "time": pd.to_datetime(["2024-01-13 12:00", "2024-01-14 00:00", "2024-01-14 06:00", "2024-01-17 12:00"]),
        "amount": [1.5, 2.0, None, 4.0],
        "later": [9, 9, 9, 9],
    }
)


def log_of(events, period="1d", count=None, features=("amount",), bipartite=False, ends=(None, None), format=AS_FOUND):
    return new_log(read_events(events, *ends, features, format), period, count, bipartite)


def test_a_small_log_worked_by_hand():
    log = log_of(EVENTS)
    assert (log.nodes.names, log.ends.tolist()) == (("7", "007", "NA"), [[0, 1, 0, 2], [1, 2, 1, 0]])
    assert (log.step.tolist(), log.phase.tolist()) == ([0, 0, 0, 4], [0, 0.5, 0.75, 0])
    assert log.features.nan_to_num(-1).tolist() == [[1.5], [2], [-1], [4]]
    assert log_of(EVENTS, None, 2).step.tolist() == [0, 0, 1, 1]
    assert log_of(EVENTS.assign(time=[1, 2, 2, 3]), None, 2).step.tolist() == [0, 0, 0, 1]  # ties stay together
    assert log_of(EVENTS.assign(time=[0, 0.1, 0.3, 0.7]), 0.1).step.tolist() == [0, 1, 3, 7]


def test_a_customer_and_a_merchant_of_one_name_are_two_nodes():
    log = log_of(EVENTS, bipartite=True)
    assert log.nodes.names == ("7", "007", "007", "NA", "NA", "7")
    assert log.nodes.is_target.tolist() == [False, True] * 3
    assert log.ends.tolist() == [[0, 2, 0, 4], [1, 3, 1, 5]]


def test_every_way_of_saving_a_log_gives_the_same_one(tmp_path):
    clean, path = log_of(EVENTS), tmp_path / "log.csv"
    messy = EVENTS[::-1].iloc[:, ::-1].rename(columns={"source": "Payer", "target": "Payee", "amount": "AMOUNT"})
    text = messy.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M")
    path.write_text(f"Payments, January\n\n{text};;;;\n")
    seconds = (EVENTS["time"] - pd.Timestamp(0)) // pd.Timedelta("1s")
    logs = [
        log_of(path, "24 hours", ends=("payer", "payee")),
        *(log_of(EVENTS.assign(time=seconds * k)) for k in (1, 1000)),
    ]
    assert {(fingerprint(log), log.nodes.names) for log in logs} == {(fingerprint(clean), clean.nodes.names)}


def test_temporal_data_is_a_log_whose_names_are_numbers():
    data = TemporalData(src=torch.tensor([9, 5]), dst=torch.tensor([5, 70]), t=torch.tensor([30, 10]), msg=torch.eye(2))
    log = log_of(data, 10)
    assert (log.nodes.names, log.ends.tolist(), log.step.tolist()) == (("5", "70", "9"), [[0, 2], [1, 0]], [0, 2])
    assert log.features.tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    ("events", "options", "message"),
    [
        (EVENTS.rename(columns={"source": "who"}), {}, "dataset.source_column"),
        (EVENTS.drop(columns="time"), {}, "dataset.time_column"),
        (EVENTS[:0], {}, "has no events"),
        (EVENTS.assign(target=["a", "", "b", "c"]), {}, 'row 2: column "target" is empty'),
        (EVENTS.assign(amount=["1", "2", "x", "3"]), {}, 'row 3: "x" in column "amount"'),
        (EVENTS, {"features": ["amont"]}, 'Did you mean "amount"'),
        (EVENTS, {"period": None}, "one of dataset.period"),
        (EVENTS, {"count": 2}, "one of dataset.period"),
        (EVENTS, {"period": "1m"}, "units s, min, h"),
        (EVENTS, {"period": 7}, "needs a unit"),
        (EVENTS, {"period": "0d"}, "above 0"),
        (EVENTS, {"period": "0.1s"}, "over 1,000,000 periods"),
        (EVENTS.assign(time=[1, 2, 3, 4]), {}, "dataset.period as a number"),
        (EVENTS.assign(time="01/02/2024"), {"format": TableFormat()}, "day_first"),
    ],
)
def test_a_wrong_log_gets_a_message(events, options, message):
    with pytest.raises(DataError, match=message):
        log_of(events, **options)


def test_the_snapshots_at_70_and_85_per_cent_of_the_events_end_the_parts():
    step = torch.tensor([0] * 30 + [1] * 39 + [3] * 2 + [4] * 14 + [7] * 1 + [9] * 14)
    assert split_steps(step, "") == {"train": range(4), "val": range(4, 8), "test": range(8, 10)}
    with pytest.raises(DataError, match="Make the snapshots shorter"):
        split_steps(step.clamp(max=4), "events")


def test_a_label_belongs_to_the_snapshot_of_its_time():
    labels = pd.DataFrame({"node": ["NA", "7", "7", "7"], "label": ["bad", "good", "good", ""]})
    labels["time"] = ["2024-01-20 13:00", "2024-01-14 12:00", "2024-01-14 12:00", "2024-01-15 12:00"]
    found = LabelFile(labels, AS_FOUND).on_snapshots(log_of(EVENTS))
    assert (found.node.tolist(), found.step.tolist(), found.y.tolist()) == ([0, 2], [1, 7], [1, 0])
    with pytest.raises(DataError, match="row 3: this node already has another label"):
        LabelFile(labels.assign(label=["bad", "good", "bad", ""]), AS_FOUND).on_snapshots(log_of(EVENTS))
    with pytest.raises(DataError, match='row 1: node "N/A" is not in the data'):
        LabelFile(labels.replace({"NA": "N/A"}), AS_FOUND).on_snapshots(log_of(EVENTS))


@pytest.mark.real_data
def test_the_benchmarks_have_their_published_sizes_and_distrust_its_definition():
    assert [(len(log.step), len(log.nodes)) for log in (collegemsg(), bitcoin_otc())] == [
        (59_835, 1899),
        (35_592, 5881),
    ]
    labelled = bitcoin_otc_distrust()
    log = labelled.history
    for row in range(0, len(labelled.y), 500):
        received = log.ends[1] == labelled.node[row]
        now = log.features[received & (log.step == labelled.step[row]), 0]
        assert len(now) and bool(labelled.y[row]) == bool((now < 0).any())
