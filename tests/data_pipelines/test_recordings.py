"""What is read of recordings, and how they are split and scaled."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

from data_pipelines.errors import DataError
from data_pipelines.graphs.pyg import Options
from data_pipelines.recordings import benchmarks
from data_pipelines.recordings.edges_table import with_edges
from data_pipelines.recordings.generated import waves
from data_pipelines.recordings.labelled import labelled_recordings
from data_pipelines.recordings.pyg import listed
from data_pipelines.recordings.series_table import read_series_table
from data_pipelines.recordings.splits import split_places
from data_pipelines.recordings.user_files import read_recordings
from data_pipelines.tables.format import AS_FOUND, TableFormat

NAN = np.nan
LONG = "recording,time,node,value\n7,0,b,1\n7,0,a,2\n7,5,a,3\n007,2,c,4\n007,3,c,\n007,4,c,5\n"


def file(folder, text, name="series.csv"):
    (folder / name).write_text(text)
    return str(folder / name)


def tables(count=10):
    cells = [(f"r{k}", step, node, k + step) for k in range(count) for step in range(3) for node in "ab"]
    return {
        "series": pd.DataFrame(cells, columns=["recording", "time", "node", "value"]),
        "edges": pd.DataFrame({"source": ["a"], "target": ["b"]}),
        "labels": pd.DataFrame({"recording": [f"r{k}" for k in range(count)], "label": np.arange(count) % 2}),
    }


def read(given, **options):
    return read_recordings(**given, **{"directed": True, "format": AS_FOUND} | options)


def test_each_recording_has_its_own_nodes_and_times_and_keeps_its_name(tmp_path):
    found = read_series_table(file(tmp_path, LONG), AS_FOUND).recordings
    assert list(found) == ["007", "7"] and [x.nodes for x in found.values()] == [("c",), ("a", "b")]
    np.testing.assert_equal(found["7"].values[..., 0], [[2, 3], [1, NAN]])
    np.testing.assert_equal([found["7"].times, found["007"].times], [[0, 5], [2, 3, 4]])


@pytest.mark.parametrize(
    "text",
    [
        "Trials of May\n\nNode;Value;TIME;Recording\na;3,0;5;7\n\nb;1,0;0;7\na;2,0;0;7\na;2;0;7\n",
        "recording,time,a,b,c\n7,0,2,1,\n7,5,3,,\n",
        "time,node,value,label\n0,a,2,x\n0,b,1,x\n5,a,3,x\n",
        "recording,time,node,value\n7,2024-01-01 10:00:00,a,2\n7,2024-01-01 10:00:00,b,1\n7,2024-01-01 10:00:05,a,3\n",
        "recording,time,node,value\n7,00:00:00.5,a,2\n7,00:00:00.5,b,1\n7,00:00:05.5,a,3\n",
    ],
    ids=["as saved by a spreadsheet", "wide", "named by its file", "dates", "clock"],
)
def test_other_ways_to_write_a_recording_give_the_same(tmp_path, text):
    ((name, found),) = read_series_table(file(tmp_path, text, "7.csv"), AS_FOUND).recordings.items()
    assert (name, found.nodes, np.diff(found.times).tolist()) == ("7", ("a", "b"), [5])
    np.testing.assert_equal(found.values, [[[2], [3]], [[1], [NAN]]])


@pytest.mark.parametrize(("rule", "joined"), [("mean", 2), ("sum", 4), ("last", 3)])
def test_a_step_joins_near_times_from_the_start_of_each_recording(tmp_path, rule, joined):
    path = file(tmp_path, "recording,time,node,value\nr,7.2,a,3\nr,6.9,a,1\nr,7.0,b,-9\nr,9.1,b,5\n")
    found = read_series_table(path, TableFormat(step=1, step_rule=rule), missing_values=[-9]).recordings["r"]
    np.testing.assert_equal([found.times, *found.values[..., 0]], [[0, 2], [joined, NAN], [NAN, 5]])


def test_too_many_cells_are_refused_before_they_are_made():
    cascade = pd.DataFrame({"recording": "c", "time": range(16_000), "node": range(16_000), "value": 1})
    with pytest.raises(DataError, match=r"limit of 250,000,000 cells.*dataset\.step"):
        read_series_table(cascade, AS_FOUND)


def edges_of(recording):
    graph = recording.graph
    pairs = zip(graph["edge_index"].T.tolist(), graph["edge_weight"].tolist(), strict=True)
    return [(recording.nodes[a], recording.nodes[b], weight) for (a, b), weight in pairs]


@pytest.mark.parametrize(
    ("text", "directed", "expected"),
    [
        ("source,target,weight\nb,a,2\na,c,3\n", True, [("b", "a", 2)]),
        (",a,b,c\na,0,0,3\nb,2,0,0\nc,0,0,0\n", True, [("b", "a", 2)]),
        ("recording,source,target\n7,b,a\nother,x,y\n", True, [("b", "a", 1)]),
        ("recording,source,target,weight\n7,b,a,2\n", False, [("a", "b", 2), ("b", "a", 2)]),
    ],
)
def test_a_recording_gets_the_edges_between_its_own_nodes(tmp_path, text, directed, expected):
    series = read_series_table(file(tmp_path, LONG), AS_FOUND)
    lone, pair = with_edges(series, file(tmp_path, text, "edges.csv"), AS_FOUND, directed)[0]
    assert (edges_of(lone), edges_of(pair)) == ([], expected)


FAULTS = {
    "other readings": ("series", lambda x: pd.concat([x, x[:1].assign(value=9)])),
    "name it recording or node": ("series", lambda x: x.assign(value=range(60)).rename(columns={"node": "joint"})),
    "no column named time": ("series", lambda x: x.drop(columns="time")),
    'row 2: "high"': ("series", lambda x: x.assign(value=x["value"].astype(str).mask(x.index == 1, "high"))),
    'recording "r3" has no reading': ("series", lambda x: x.assign(value=x["value"].mask(x["recording"] == "r3"))),
    'row 1: node "B" is not in The series.*Did you mean "b"': ("edges", lambda x: x.assign(target="B")),
    'node "z" is not in recording "r1"': ("edges", lambda x: x.assign(recording="r1", target="z")),
    "no edge of any recording": ("edges", lambda x: x.assign(recording="1")),
    'column "time" is not one of': ("edges", lambda x: x.assign(time=1)),
    "weight is empty or negative": ("edges", lambda x: x.assign(recording="r1", weight=-1)),
    'row 11: recording "r0" has two rows': ("labels", lambda x: pd.concat([x, x[:1]], ignore_index=True)),
    'recording "R2" is not in.*Did you mean "r2"': ("labels", lambda x: x.replace("r2", "R2")),
    'column "group" is empty': ("labels", lambda x: x.assign(group=["p"] * 9 + [""])),
    "2 group": ("labels", lambda x: x.assign(group=["p", "P", "q", "q", "q"] * 2)),
    'group "p" has recordings in train and in test': (
        "labels",
        lambda x: x.assign(group=list("pqrstuvwxp"), split=["train"] * 8 + ["test"] * 2),
    ),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_in_a_table_is_named(message):
    (role, spoiled), given = FAULTS[message], tables()
    with pytest.raises(DataError, match=message), warnings.catch_warnings(action="ignore"):
        labelled_recordings(read(given | {role: spoiled(given[role])}), split=0)


def test_a_column_of_patients_is_not_passed_over_in_silence():
    given = tables()
    given["labels"]["Patient"] = list("aabbccddee")
    with pytest.warns(UserWarning, match="dataset.group=Patient"):
        assert read(given).groups is None
    assert read(given, group="patient").groups == tuple("aabbccddee")


def test_a_label_in_the_series_is_no_reading_but_a_reading_of_the_labels_name_is():
    given = tables()
    given["series"] = given["series"].assign(speed=given["series"]["time"]).merge(given["labels"])
    found = read(given | {"labels": given["labels"].assign(speed=np.arange(10) / 3)}, label="speed")
    assert (found.variables, found.unread) == (("speed", "value"), ("label",))


def test_a_column_of_words_is_passed_over_with_a_warning():
    given = tables()
    with pytest.warns(UserWarning, match='read without "remarks"'):
        assert read(given | {"series": given["series"].assign(remarks="checked")}).variables == ("value",)


def test_recordings_without_a_label_are_counted_and_left_out():
    given = tables()
    found = read(given | {"labels": given["labels"][1:].assign(label=[None, *"xyxyxyxy"])})
    assert (found.names, found.unlabelled) == (tuple(f"r{k}" for k in range(2, 10)), 2)


@pytest.mark.parametrize("seed", range(12))
def test_no_group_is_in_two_parts_however_the_split_is_made(seed):
    random = np.random.default_rng(seed)
    group = random.permutation(np.arange(60) % random.integers(6, 20))
    y, names = torch.tensor(group % 3 if seed % 2 else random.integers(3, size=60)), list(map(str, group))
    published = torch.tensor(2 * (group == 0))
    folds = [split_places(y, names, None, fold, 3, "") for fold in range(3)]
    for places in (
        split_places(y, names, None, seed, None, ""),
        split_places(y, names, published, seed, None, ""),
        *folds,
    ):
        assert set(places.tolist()) == {0, 1, 2} and (pd.Series(places).groupby(group).nunique() == 1).all()
    assert ((torch.stack(folds) == 2).sum(0) == 1).all()


def test_patients_of_each_diagnosis_are_in_every_part():
    patient = np.arange(40) // 4
    y = torch.tensor(patient % 2)
    for seed in range(5):
        places = split_places(y, list(map(str, patient)), None, seed, None, "")
        assert pd.crosstab(places.numpy(), y.numpy()).to_numpy().tolist() == [[12, 12], [4, 4], [4, 4]]


def test_each_shared_node_is_scaled_by_its_readings_in_training():
    given = tables()
    given["series"].loc[given["series"]["node"] == "b", "value"] *= 1000
    data = labelled_recordings(read(given), split=0)
    readings = (data.parts["train"].numpy()[:, None] + np.arange(3)).ravel()
    assert data.scale.nodes == ("a", "b") and data.scale.period == 1
    np.testing.assert_allclose(data.scale.mean[1:], [[readings.mean()], [1000 * readings.mean()]])
    expected = (np.arange(3) - readings.mean()) / readings.std()
    np.testing.assert_allclose(data.graphs.values[:6, 0], np.tile(expected, 2), rtol=1e-6)


def as_list(edges, **more):
    graphs = [Data(torch.randn(3, 4, 1), torch.tensor(edges(k)), y=torch.tensor([k % 2]), **more) for k in range(10)]
    return listed(graphs, Options(split=0, robust=True, edge_features=True, features="auto"))


def test_nodes_are_known_by_name_only_where_the_recordings_share_them():
    cascades = tables()
    cascades["series"]["node"] += cascades["series"]["recording"]
    same, differing = (lambda k: [[0], [1]]), (lambda k: [[k % 3], [(k + 1) % 3]])
    for data, identity, nodes in [
        (read(cascades | {"edges": None}), None, ""),
        (read(tables()), False, ""),
        (as_list(same), None, "012"),
        (as_list(differing), None, ""),
        (as_list(differing), True, "012"),
        (as_list(differing, node_names=list("xyz")), None, "xyz"),
    ]:
        assert sorted(labelled_recordings(data, 0, node_identity=identity).scale.nodes) == list(nodes)


def test_a_patch_holds_consecutive_steps_of_one_node_and_an_empty_step_only_adds_time():
    data = as_list(lambda k: [[0], [1]])
    first = replace(
        data.recordings[0], values=np.array([[1, 2, NAN, 4], [5, NAN, NAN, 8], [9, 10, NAN, 12]])[..., None]
    )
    with warnings.catch_warnings(action="ignore"):
        found = labelled_recordings(replace(data, recordings=[first, *data.recordings[1:]]), 0, node_identity=False)
    batch = found.graphs.patches(torch.tensor([1, 0]), 2)
    values = batch.values[6:, :, 0] * found.scale.deviation[0][0] + found.scale.mean[0][0]
    np.testing.assert_allclose(values[:4], [[1, 2], [4, NAN], [5, NAN], [8, NAN]], rtol=1e-4)
    assert batch.offsets.tolist() == [0, 2, 4, 6, 8, 10, 12] and batch.steps.tolist() == [4, 3]
    assert batch.elapsed[6:8].tolist() == [[1, 1], [2, 1]] and batch.graphs.edge_index[:, 1].tolist() == [3, 4]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"time": torch.tensor([0, 2, 1, 3])}, "time must be 4 rising numbers"),
        ({"node_names": ["a", "a", "b"]}, "3 different names"),
        ({"group": torch.tensor([1, 2])}, "one group"),
    ],
)
def test_a_fault_in_a_list_is_named(more, message):
    with pytest.raises(DataError, match=message):
        as_list(lambda k: [[0], [1]], **more)


def test_a_waves_label_says_whether_sources_lead_their_targets_and_node_numbers_do_not():
    made, upwards = waves(200, 16, 40, 0, 0), []
    for each, is_with in zip(made.recordings, made.y.tolist(), strict=True):
        source, target = each.graph["edge_index"].numpy()
        early, late = (each.values[ends] for ends in ((source, target) if is_with else (target, source)))
        assert any(np.allclose(early[:, :-lag], late[:, lag:]) for lag in (1, 2, 3))
        upwards.append(np.mean(source < target))
    assert made.y.sum() == 100 and abs(np.corrcoef(upwards, made.y)[0, 1]) < 0.2


def test_japanese_vowels_keep_their_published_test_part(tmp_path, monkeypatch):
    for raw, cases in zip(benchmarks.VOWELS, ("1,2:3,4:5,6:2\n7:8:9:1\n", "0,0,1:0,1,0:1,0,0:2\n"), strict=True):
        file(tmp_path, f"#Nine speakers: a, b\n@dimensions 3\n@data\n{cases}", raw.name)
    monkeypatch.setattr(benchmarks, "fetch", lambda *_: tmp_path)
    found = benchmarks.japanese_vowels()
    assert (found.y.tolist(), found.classes, found.stated.tolist()) == ([1, 0, 1], (1, 2), [0, 0, 2])
    assert found.recordings[0].values[..., 0].tolist() == [[1, 2], [3, 4], [5, 6]]
    assert sorted(found.recordings[1].graph["edge_index"].T.tolist()) == [[0, 1], [1, 0], [1, 2], [2, 1]]
