import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from pandas.testing import assert_frame_equal
from torch_geometric.data import Data

import graphmamba
from graphmamba.data import DataError
from graphmamba.errors import RunError
from graphmamba.tasks.sources.fingerprints import fingerprint
from tests.commands import QUICK, command, refusal, train
from tests.graphs import from_tables

NAMES = ["007", "7", "NA", "=1+1", *(f"n{number}" for number in range(36))]


def tables():
    """The label is the side of the ring that a node is on. Every fourth is not known."""
    side, random = np.arange(40) // 20, np.random.default_rng(0)
    nodes = pd.DataFrame({"node": NAMES, "size": (1000 * side + random.normal(0, 200, 40)).round(1)})
    nodes["colour"] = np.where(np.arange(40) % 3, "red", "blue")
    nodes["label"] = pd.Series(np.where(side, "fraud", "=ok")).mask(np.arange(40) % 4 == 1)
    return nodes, pd.DataFrame({"source": NAMES, "target": np.roll(NAMES, 1), "weight": 1.5})


def written(folder, nodes, edges, **options):
    nodes.to_csv(folder / "nodes.csv", index=False, **options)
    edges.to_csv(folder / "edges.csv", index=False, **options)
    return folder / "nodes.csv", folder / "edges.csv"


def words(folder):
    return "dataset=graph_csv", f"dataset.nodes={folder}/nodes.csv", f"dataset.edges={folder}/edges.csv"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("graph")
    written(folder, *tables())
    train(folder / "run", *words(folder), "trainer.max_epochs=20", "model.num_hops=1")
    return folder / "run"


def test_a_small_graph_worked_by_hand():
    nodes = pd.DataFrame({"id": list("cab"), "age": [3, 1, None], "kind": ["x", "X.", "y"], "flag": 0})
    edges = pd.DataFrame({"from": list("aaba"), "to": list("bbac"), "weight": [1, 2, 1, 5]})
    graph = from_tables(nodes, edges, needs_labels=False)
    assert graph.names == ("a", "b", "c")
    assert graph.x.tolist() == [[-1, 0, 1, 0], [0, 0, 0, 1], [1, 0, 1, 0]]
    assert (graph.edge_index.tolist(), graph.edge_weight.tolist()) == ([[0, 0, 1, 2], [1, 2, 0, 0]], [3, 5, 3, 5])
    assert from_tables(nodes, edges, directed=True, needs_labels=False).edge_index.tolist() == [
        [0, 0, 0, 1],
        [1, 1, 2, 0],
    ]


def test_files_as_a_spreadsheet_saves_them_give_the_same_graph(tmp_path):
    nodes, edges = tables()
    clean = from_tables(*written(tmp_path, nodes, edges))
    nodes = nodes.sample(frac=1, random_state=0).iloc[:, ::-1].rename(columns=str.upper)
    files = written(tmp_path, nodes, edges[::-1].rename(columns=str.title), sep=";", decimal=",")
    for file in files:
        file.write_text("\ufeffExport of 1 May\n\n" + file.read_text() + ";;\n")
    messy = from_tables(*files)
    assert fingerprint(messy, *messy.parts.values()) == fingerprint(clean, *clean.parts.values())
    assert (messy.names, messy.classes) == (clean.names, ("=ok", "fraud"))
    assert int((messy.y < 0).sum()) == 10 == 40 - sum(map(len, messy.parts.values()))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x.drop(columns="label"), "no column named label or class"),
        (lambda x: x.rename(columns={"node": "who"}), "dataset.node_column"),
        (lambda x: pd.concat([x, x[4:5]]), 'line 42: node "n0" has two rows'),
        (lambda x: x[1:], 'edges.csv, line 2: node "007" is not in'),
        (lambda x: x.assign(size=["12 km", *x["size"][1:]]), 'line 2: "12 km" in column "size"'),
        (lambda x: x.assign(note=NAMES[::-1] + pd.Series(["?"] * 40)), "dataset.ignore"),
        (lambda x: x.assign(label=["Fraud", *x["label"][1:]]), "typed in two ways"),
        (lambda x: x.assign(label="one"), "1 different labels"),
        (lambda x: x.assign(split=["tset", *["train"] * 39]), 'Did you mean "test"'),
        (lambda x: x.assign(split="train"), "no labelled node in test"),
    ],
)
def test_a_wrong_table_gets_one_message(change, message, tmp_path):
    written(tmp_path, change(tables()[0]), tables()[1])
    assert message in refusal("train", *words(tmp_path), f"run_dir={tmp_path}/run")
    assert not (tmp_path / "run").exists()


def test_predict_names_the_classes_of_unlabelled_nodes_and_keeps_text_text(run, tmp_path):
    command("predict", f"run_dir={run}", f"out={tmp_path}/out.csv")
    table = pd.read_csv(tmp_path / "out.csv", dtype={"node": str}, keep_default_na=False).set_index("node")
    assert list(table) == ["prediction", "probability_=ok", "probability_fraud"]
    assert table["prediction"][["7", "'=1+1", "n5", "n25"]].tolist() == ["'=ok", "'=ok", "'=ok", "fraud"]
    assert table.iloc[:, 1:].sum(axis=1).tolist() == pytest.approx([1] * 40)
    assert "overwrite an input" in refusal("predict", f"run_dir={run}", f"out={run.parent}/nodes.csv")
    assert "no use for series=" in refusal("predict", f"run_dir={run}", "series=a.csv")


def test_a_new_graph_is_scaled_as_in_training_by_the_model_alone(run, tmp_path):
    model = shutil.copytree(run / "model", tmp_path / "model")
    nodes = pd.DataFrame({"colour": ["red", "green"], "node": ["x", "y"], "Size": [1100, 1300]})
    files = written(tmp_path, nodes, pd.DataFrame({"source": ["x"], "target": ["y"]}))
    asked = f"run_dir={model}", f"nodes={files[0]}", f"edges={files[1]}", f"out={tmp_path}/out.csv"
    with pytest.warns(UserWarning, match='"green" in column "colour" was not seen'):
        command("predict", *asked)
        probabilities = pd.read_csv(tmp_path / "out.csv")
        command("predict", *asked, "embedding=true")
    assert probabilities["prediction"].tolist() == ["fraud", "fraud"]
    embedding = torch.tensor(pd.read_csv(tmp_path / "out.csv", index_col="node").to_numpy()).float()
    from_embedding = graphmamba.load(model).model.network.head(embedding).softmax(1)[:, 1]
    assert from_embedding.tolist() == pytest.approx(probabilities["probability_fraud"].tolist(), abs=1e-5)
    assert "nodes=<file>" in refusal("predict", f"run_dir={model}")
    with pytest.raises(DataError, match='no column "size"'):
        graphmamba.load(model).predict(nodes.drop(columns="Size"), files[1])


def test_a_table_gate_finds_its_nodes_by_name_and_refuses_new_ones(tmp_path):
    nodes, edges = tables()
    edges = edges[11:]  # the first ten nodes are alone, so leaving them out changes nothing else
    settings = "dataset=graph_csv", "model.gate=per_node", "optimizer.gate_lr=1", *QUICK
    trained = graphmamba.fit(nodes, *settings, edges=edges, run_dir=tmp_path)
    whole, part = (trained.predict(x, edges).set_index("node") for x in (nodes, nodes[10:]))
    assert_frame_equal(whole.loc[part.index], part, atol=1e-6)
    with pytest.raises(DataError, match=r'"new" is not one. Train with model.gate=encoder'):
        trained.predict(nodes.replace({"007": "new"}), edges)
    with pytest.raises(RunError, match="other data"):
        graphmamba.fit(nodes.replace({"fraud": "good"}), *settings, "resume=true", edges=edges, run_dir=tmp_path)


def test_any_pyg_data_trains(tmp_path):
    y = torch.tensor([0, 1, torch.nan, -1]).repeat(10)[:, None]
    graph = Data(edge_index=torch.randint(40, (2, 99)), edge_weight=torch.rand(99), y=y, num_nodes=40)
    trained = graphmamba.fit(graph, *QUICK, "task.batch_size=4", run_dir=tmp_path / "a")
    assert trained.predict(graph).shape == (40, 4) and trained.embed(graph).shape == (40, 33)
    graph.train_mask = graph.val_mask = graph.test_mask = torch.ones(40, dtype=torch.bool)
    with pytest.raises(DataError, match="masks overlap"):
        graphmamba.fit(graph, run_dir=tmp_path / "b")
    with pytest.raises(DataError, match="whole numbers"):
        graphmamba.fit(
            Data(x=torch.ones(40), edge_index=graph.edge_index, y=torch.rand(40)),
            "task.objective=classification",
            run_dir=tmp_path / "b",
        )


def test_a_row_of_totals_is_named_and_digits_of_another_script_are_read():
    nodes, edges = tables()
    with pytest.warns(UserWarning, match='"Total" is read as a node'):
        from_tables(pd.concat([nodes, pd.DataFrame({"node": ["Total"], "size": [nodes["size"].sum()]})]), edges)
    nodes["size"] = ["\N{FULLWIDTH DIGIT ONE}", *map(str, range(39))]
    assert from_tables(nodes, edges).encoding.columns[1].mean == pytest.approx((1 + sum(range(39))) / 40)
