"""Reports of run folders that are written by hand, so that every number is known."""

import re
from itertools import count
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, strategies as st
from scipy.stats import ttest_rel

from graphmamba.files import read_json, write_json
from graphmamba.studies.reports.intervals import holm, p_value, paired
from graphmamba.studies.reports.names import readable_names
from graphmamba.studies.reports.report import OUR_MARK
from tests.commands import command, refusal

BASE = {"dataset.name": "cora", "task.name": "node", "task.select_by": "accuracy", "model.name": "graphmamba"}


@pytest.fixture
def add(tmp_path, monkeypatch, request):
    """Writes a run for each score, with seeds from ``first``. A text stands for a failure."""
    monkeypatch.chdir(tmp_path)
    if not request.node.get_closest_marker("draws"):
        monkeypatch.setattr("graphmamba.studies.reports.report.comparison_figures", lambda _: {})
    numbers = count()

    def add(scores, settings, first=0, protocol="p", preset=None):
        for seed, score in enumerate(scores, first):
            folder = Path("runs", f"group{seed % 2}", str(next(numbers)))
            folder.mkdir(parents=True)
            record = {"data": protocol, "protocol": protocol, "preset": preset, "metrics": [["accuracy", True]]}
            write_json(folder / "run.json", record | {"settings": BASE | {"test": True, "seed": seed} | settings})
            if isinstance(score, str):
                write_json(folder / "failure.json", {"error": score})
                continue
            parts = {"val": {"accuracy": score + 0.1}} | (
                {"test": {"accuracy": score}} if settings.get("test", 1) else {}
            )
            write_json(folder / "metrics.json", parts | {"seconds": 1.0, "parameters": 10})
            (folder / "epochs.csv").write_text(f"epoch,lr,train/loss,val/accuracy\n1,0.1,2,0.1\n2,0.1,1,{score}\n")

    return add


def compare(*words):
    command("compare", "runs=runs", *words)
    return pd.read_csv("report/summary.csv").set_index("arm")


def test_means_deviations_and_the_paired_interval_worked_by_hand(add, capsys):
    add([0.70, 0.80, 0.60], {"model.update": "none"})
    add([0.71, 0.82, 0.63, 0.72], {"model.update": "mamba"})
    table = compare("baseline=model.update=none")
    none, mamba = table.loc["model.update=none"], table.loc["model.update=mamba"]
    assert none[["count", "test_mean", "test_std", "val_mean"]].tolist() == pytest.approx([3, 0.7, 0.1, 0.8])
    half = 4.302653 * 0.01 / 3**0.5  # the differences are 0.01, 0.02 and 0.03
    assert mamba[["count", "pairs", "difference", "low", "high"]].tolist() == pytest.approx(
        [4, 3, 0.02, 0.02 - half, 0.02 + half], abs=1e-6
    )
    texts = [Path("report", name).read_text() for name in ("summary.md", "summary.tex", "index.html")]
    assert all("+0.0200 (-0.0048, +0.0448), 3 paired" in text for text in [*texts, capsys.readouterr().out])


@given(
    st.lists(st.tuples(st.integers(0, 99), st.integers(0, 99)), min_size=2).filter(
        lambda x: len({a - b for a, b in x}) > 1
    )
)
def test_intervals_equal_scipys_in_any_order_of_seeds(pairs):
    first, second = map(pd.Series, zip(*pairs, strict=True))
    assert paired(first, second[::-1])[2:4] == pytest.approx(ttest_rel(first, second).confidence_interval())
    assert p_value(paired(first, second[::-1])) == pytest.approx(ttest_rel(first, second).pvalue)


def test_holms_correction_worked_by_hand():
    nan = float("nan")
    assert holm([0.01, 0.04, nan, 0.03, 0.005]) == pytest.approx([0.03, 0.06, nan, 0.06, 0.02], nan_ok=True)
    assert holm([0.6, 0.7]) == [1, 1] and holm([]) == []


def test_a_table_has_readable_names_directions_and_corrected_p_values(add, capsys):
    scores = {"gcn": [0.70, 0.80, 0.60], "gat": [0.71, 0.82, 0.63], "my.Net": [0.9, 0.7, 0.8]}
    for name, values in scores.items():
        add(values, {"model.name": name, "model.num_layers": 1 if name == "gat" else 16})
    table = compare("baseline=gcn", "names=['model=my.Net: Ours']")
    assert table["name"].tolist() == ["GAT, 1 layer", "GCN, 16 layers", "Ours"]
    p = [ttest_rel(scores[name], scores["gcn"]).pvalue for name in ("gat", "my.Net")]
    assert table["p"].dropna().tolist() == pytest.approx(p)
    assert table["p_holm"].dropna().tolist() == pytest.approx([2 * p[0], p[1]])
    assert table["better"].eq("higher").all() and "test accuracy ↑" in capsys.readouterr().out
    assert re.search(r"uparrow.*GAT, 1 layer.* 0\.074 & 0\.148 ", Path("report/summary.tex").read_text(), re.DOTALL)
    assert "fits 2 arms" in refusal("compare", "runs=runs", "names=['model.num_layers=16: Deep']")


def with_entries(folder, entries, breakdown=None):
    (path,) = Path("runs").glob(f"*/{folder}")
    write_json(path / "metrics.json", read_json(path / "metrics.json") | entries)
    if breakdown:
        write_json(path / "breakdown.json", {"test": breakdown})


def test_rules_stand_beside_the_models_and_one_that_varies_is_shown_at_its_best(add, capsys):
    add([0.5, 0.6], {"model.update": "none"})
    add([0.7, 0.7], {"model.update": "gru"})
    for run in range(4):
        rules = {"majority": 0.3, "vote": 0.4 + 0.5 * (run > 1), "network": 0.2}
        with_entries(run, {"references": {x: {k: {"accuracy": v} for k, v in rules.items()} for x in ("val", "test")}})
    assert len(compare("baseline=none")) == 2
    assert pd.read_csv("report/rules.csv")[["rule", "test_mean", "difference"]].to_numpy().tolist() == [
        ["vote", 0.9, pytest.approx(0.35)],
        ["majority", 0.3, pytest.approx(-0.25)],
    ]
    out = capsys.readouterr().out
    assert "rule: vote, as in GRU update" in out and "no arm is as good as the rule vote" in out


@pytest.mark.draws
def test_errors_by_node_and_step_are_means_over_seeds_and_runs_without_them_still_compare(add, capsys, monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    add([0.5, 0.6], {"model.update": "gru"})
    add([0.5, 0.6], {"model.update": "none"})
    orders = {0: {"007": 1, "<b>": 5, "NA": None}, 1: {"<b>": 7, "NA": 2, "007": 3}}
    for run in range(4):
        scores = {"accuracy": 0.5, "mae_step_1": run, "mae_step_2": 2 * run}
        errors = orders.get(run) and {"nodes": [*orders[run]], "by_node": {"model": {"mae": [*orders[run].values()]}}}
        with_entries(run, {"test": scores}, errors)
    Path("runs/group1/3/breakdown.json").write_text("{")
    compare()
    by_node, by_step = (pd.read_csv(f"report/by_{x}.csv", keep_default_na=False) for x in ("node", "step"))
    assert by_node[["node", "mean"]].to_numpy().tolist() == [["<b>", 6], ["007", 2], ["NA", 2]]
    assert by_step["mean"].tolist() == [0.5, 1, 2.5, 5]
    assert "recorded no error by node: no update" in capsys.readouterr().out
    page = Path("report/index.html").read_text()
    assert "<td>&lt;b&gt;</td>" in page and "Error by step of the horizon" in page and "Error by node" in page
    command("compare", f"runs={Path(__file__).parents[1]}/formats/5/cases/node/run")
    assert not list(Path("report").glob("by_*.csv")) and "rule: majority" in capsys.readouterr().out


def test_arms_never_share_a_name():
    assert readable_names([{"task.dropout": 0.1}, {"task.dropout": None}]) == ["dropout 0.1", "dropout unset"]
    assert readable_names([{"model.update": "a.Net"}, {"model.update": "b.Net"}]) == ["a.Net update", "b.Net update"]


def test_a_score_of_unknown_direction_is_said_to_be_so(add, capsys):
    add([0.5], {})
    write_json(Path("runs/group0/0/metrics.json"), {"val": {"f1": 0.5}, "test": {"f1": 0.5}})
    assert compare("metric=f1")["better"].isna().all()
    assert "whether more or less of f1 is better" in capsys.readouterr().out


def test_flags_whose_loss_picked_the_epoch_are_compared_by_a_score_that_they_have(add):
    add([0.5], {"task.select_by": "loss"})
    with_entries(0, {part: {"loss": 1, "average_precision": 0.4} for part in ("val", "test")})
    assert compare()["test_mean"].tolist() == [0.4]


def test_each_arm_is_set_against_the_baseline_of_its_own_depth(add):
    for layers, update, score in [(2, "none", 0.7), (2, "mamba", 0.71), (16, "none", 0.3), (16, "mamba", 0.5)]:
        add([score] * 2, {"model.update": update, "model.num_layers": layers})
    assert compare("baseline=none")["difference"].dropna().to_dict() == pytest.approx(
        {"model.update=mamba model.num_layers=2": 0.01, "model.update=mamba model.num_layers=16": 0.2}
    )


def test_failed_killed_and_damaged_runs_are_listed(add, capsys):
    add([0.7, "The loss became nan", "killed", 0.8], {})
    Path("runs/group0/2/failure.json").unlink()
    Path("runs/group1/3/run.json").write_text("{")
    assert compare()[["count", "failed"]].to_numpy().tolist() == [[1, 2]]
    out = capsys.readouterr().out
    assert all(text in out for text in ("became nan", "it was killed", "group1/3/run.json", "1 of 4 runs finished"))


def test_protocols_are_not_pooled_and_a_repeat_is_no_second_sample(add, capsys):
    add([0.7, 0.8], {})
    add([0.7], {})
    add([0.1, 0.2], {}, first=2, protocol="q")
    table = compare()
    assert table["test_mean"].tolist() == pytest.approx([0.75, 0.15])
    assert table["protocol"].nunique() == 2
    assert table["difference"].isna().all()
    assert "is left out" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("other", "preset", "warning"),
    [
        ({"model.update": "none"}, "cora_node_graphmamba", "tuned for one of them at most"),
        ({"model.name": "gcn"}, "cora_node_graphmamba", "model=gcn ran on another model's preset"),
        ({"model.name": "gcn"}, None, "ran on no preset"),
        ({"model.name": "gcn"}, "cora_node_gcn", None),
    ],
)
def test_an_arm_on_anothers_preset_is_warned_of(add, other, preset, warning, capsys):
    add([0.7], {}, preset="cora_node_graphmamba")
    add([0.7], other, preset=preset)
    compare()
    out = capsys.readouterr().out
    assert warning in out if warning else "Warning" not in out


def test_a_search_is_compared_on_validation(add):
    add([0.7], {"optimizer.lr": 0.1, "test": False})
    add([0.6], {"optimizer.lr": 0.2, "test": False})
    assert compare().iloc[1][["part", "difference"]].tolist() == ["val", pytest.approx(-0.1)]
    assert "test=false" in refusal("compare", "runs=runs", "part=test")


@pytest.mark.draws
def test_the_page_stands_alone_and_users_text_stays_text(add):
    name = r"=<script>$\x{_|&"
    for update in (name, "none"):
        add([0.5, 0.6, "<img src=x>"], {"model.update": update})
    Path("report/figures").mkdir(parents=True)
    Path("report/index.html").write_bytes(OUR_MARK)
    Path("report/figures/figure-09-earlier.pdf").touch()
    table = compare()
    assert [path.read_bytes()[:5] for path in Path("report/figures").iterdir()] == [b"%PDF-"] * 4
    page, markdown, latex = (Path("report", x).read_text() for x in ("index.html", "summary.md", "summary.tex"))
    assert "<script" not in page and "&lt;img src=x&gt;" in page
    assert len(re.findall('src="data:image/png', page)) == page.count("<img") == 4
    assert all(target.startswith(("data:", "#")) for target in re.findall('(?:src|href)="([^"]*)', page))
    assert r"=\<script\>\$\\x{\_\|\&" in markdown
    assert r"\$\textbackslash x\{\_" in latex
    assert table["model.update"].tolist() == [f"'{name}", "none"]


def test_only_an_earlier_report_is_replaced(add):
    add([0.5], {})
    assert compare().equals(compare())
    Path("mine").mkdir()
    Path("mine/summary.csv").write_text("kept")
    assert "would be overwritten" in refusal("compare", "runs=runs", "out=mine")
    assert [path.read_text() for path in Path("mine").iterdir()] == ["kept"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "needs runs="),
        ("runs=absent", "not a folder"),
        ("runs=empty", "holds no runs"),
        ("runs=runs baseline=model=gin", "The arms include: model=graphmamba"),
        ("runs=runs metric=acuracy", 'Did you mean "accuracy"'),
        ("runs=runs part=train", "'val' or 'test'"),
        ("run=runs", 'Did you mean "runs"'),
    ],
)
def test_bad_input_gets_one_message_and_no_report(add, words, message):
    add([0.5], {})
    Path("empty").mkdir()
    assert message in refusal("compare", *words.split())
    assert not Path("report").exists()


def test_too_many_runs_are_refused(add, monkeypatch):
    add([0.5] * 3, {})
    monkeypatch.setattr("graphmamba.studies.reports.records.MAX_RUNS", 2)
    assert "a report takes 2" in refusal("compare", "runs=runs")


def test_runs_that_take_the_split_of_their_seed_are_averaged_over_the_splits(add):
    for name, scores in (("gcn", [0.5, 0.7, 0.9]), ("mlp", [0.4, 0.5, 0.6])):
        for seed, score in enumerate(scores):
            add([score], {"model.name": name, "dataset.split": seed}, first=seed, protocol=f"split {seed}")
    table = compare("baseline=mlp")
    assert table["test_mean"].tolist() == pytest.approx([0.7, 0.5])
    assert table.loc["model=gcn", ["pairs", "difference"]].tolist() == pytest.approx([3, 0.2])
    add([0.1], {"model.name": "gin", "dataset.split": 0}, protocol="of another graph")
    assert compare()["count"].tolist() == [1] * 7


def test_several_seeds_on_a_split_count_as_one_sample(add, capsys):
    for name, splits in (("gcn", [[0.5, 0.7], [0.8, 1.0]]), ("mlp", [[0.4, 0.6], [0.6, 0.6]])):
        for split, scores in enumerate(splits):
            add(scores, {"model.name": name, "dataset.split": split}, protocol=f"split {split}")
    gcn = compare("baseline=mlp").loc["model=gcn"]
    assert gcn[["count", "pairs", "test_mean", "difference"]].tolist() == pytest.approx([4, 2, 0.75, 0.2])
    assert "splits" in capsys.readouterr().out
