"""``study=graph``"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from scipy.stats import ttest_1samp

from graphmamba.runs.config import compose_training
from graphmamba.studies import grid
from graphmamba.studies.measures.graph import answered
from graphmamba.studies.reports.intervals import Difference, p_value, paired_over_blocks
from graphmamba.studies.verdicts import verdict
from tests.commands import command, refusal
from tests.test_docs import commands_of

EXAMPLES = Path(__file__).parents[2] / "examples"
SPEEDS = "dataset=csv", f"dataset.series={EXAMPLES}/speeds.csv"
ROADS = f"dataset.edges={EXAMPLES}/roads.csv"
NAN = float("nan")


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("graphmamba.studies.reports.report.comparison_figures", lambda _: {})
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)


def interval(gains):
    """From the gain of each seed (a row) in each block."""
    gains = pd.DataFrame(gains, dtype=float)
    return paired_over_blocks(gains.mean(axis=1), gains.rsub(gains.sum(axis=1), axis=0) / (gains.shape[1] - 1))


@given(st.lists(st.integers(-9, 9), min_size=3, max_size=10).filter(lambda x: len(set(x)) > 1))
def test_where_only_blocks_or_only_seeds_vary_the_interval_is_students_over_those(gains):
    expected = ttest_1samp(gains, 0)
    for found, share in ((interval([gains] * 4), 1), (interval(np.transpose([gains] * 4)), 0)):
        assert (*found[2:4], found.from_data) == pytest.approx((*expected.confidence_interval(), share), abs=1e-9)
        assert p_value(found) == pytest.approx(expected.pvalue)


def test_the_interval_covers_the_true_gain_when_seeds_and_blocks_both_vary():
    draw = np.random.default_rng(0).normal
    found = [interval(draw(size=(5, 1)) + 3 * draw(size=10) + draw(size=(5, 10))) for _ in range(200)]
    assert 0.91 < np.mean([x.low < 0 < x.high for x in found]) < 0.99


def test_two_blocks_or_a_missing_score_give_no_interval():
    assert np.isnan(interval([[1, 2], [2, 4]]).low) and np.isnan(interval([[1, 2, NAN], [2, 4, 1]]).low)


def row(low, high, failed=0):
    gain = Difference(5, 3 if np.isnan(low) else (low + high) / 2, low, high)
    shown = {"part": "test", "metric": "mae", "better": "lower", "score": 50 - gain.mean, "against_score": 50}
    judged = {"margin": 1, "verdict": verdict(gain, 1), "failed": failed, "variance_from_data": 0.9}
    return shown | judged | gain._asdict() | {"gain": gain.mean}


@pytest.mark.parametrize(
    ("none", "shuffled", "answer", "words"),
    [
        (
            (2, 4),
            (1, 3),
            "yes",
            "47.00 with the true edges: 6.0 % better than with none (95 % interval of the gain: +4",
        ),
        ((2, 4), (-0.5, 0.5), "partly", "shuffled ones do as well"),
        ((2, 4), (-1, 3), "partly", "shuffled ones may do as well"),
        ((0.1, 1.5), (1, 3), "slightly", "probably too small"),
        ((-0.5, 0.9), (2, 4), "no", "too small to matter"),
        ((-4, -2), (2, 4), "no", "does harm"),
        ((-1, 5), (2, 4), "unclear", "More test data"),
        ((NAN, NAN), (NAN, NAN), "unclear", "too small to give an interval"),
        ((2, 4), (2, 4, 1), "unclear", "failed"),
    ],
)
def test_the_answer_at_a_margin_of_one(none, shuffled, answer, words):
    found, sentence = answered(row(*none), row(*shuffled))
    assert found == answer and sentence.startswith(answer.title()) and words in sentence


def test_equal_scores_are_no_answer_unless_perfect_and_a_shuffle_that_changed_nothing_is_no_control():
    assert answered(row(0, 0), row(0, 0), is_blind=True)[0] == "unclear"
    assert answered(row(0, 0) | {"better": "higher", "against_score": 1}, row(0, 0), is_blind=True)[0] == "no"
    assert answered(row(2, 4), row(0, 0), unchanged=1)[0] == "yes"


@pytest.mark.parametrize(("linked", "answer"), [(True, "yes"), (False, "no")])
def test_it_says_yes_where_nodes_resemble_their_neighbours_and_no_where_they_do_not(
    linked, answer, capsys, monkeypatch
):
    random, y = np.random.default_rng(0), np.arange(600) % 2
    nodes = pd.DataFrame({"node": range(600), "label": y, "x": y + (0.7 if linked else 0.25) * random.normal(size=600)})
    source, step = np.arange(3000) % 600, random.integers(1, 300, 3000)
    nodes.to_csv("my nodes.csv", index=False)
    pd.DataFrame({"source": source, "target": (source + step * (1 + linked)) % 600}).to_csv("edges.csv", index=False)
    labels, run_job = [], grid.run_job
    monkeypatch.setattr(grid, "run_job", lambda *job: (labels.append(job[4]), run_job(*job)))
    words = "dataset=graph_csv", "dataset.nodes='my nodes.csv'", "dataset.edges=edges.csv", "model=gcn"
    command("study", "study=graph", "jobs=1", "seeds=3", *words, "settings=optimizer.lr=0.03 trainer.max_epochs=8")
    table = pd.read_csv("runs/graph/report/verdicts.csv")
    assert table["answer"].tolist() == [answer] * 2 and table["case"][0] == "my nodes.csv"
    assert table["sentence"][0] in " ".join(capsys.readouterr().out.split())
    assert table["sentence"][0] in Path("runs/graph/report/index.html").read_text()
    assert [x.name for x in labels[2:4]] == ["true_edges seed=2", "no_edges seed=0"]
    assert len({x.group for x in labels}) == 3 and "nodes=my nodes.csv" in labels[0].group


@pytest.mark.parametrize(("words", "model"), [([], "pretrained"), (["model.update=gru"], "graphmamba")])
def test_all_arms_have_the_model_that_train_would_choose(words, model, monkeypatch):
    def models(study, common, *_):
        raise SystemExit(str([compose_training(study.overrides(x, common))["model"]["name"] for x in study.cells()]))

    monkeypatch.setattr("graphmamba.studies.command.run_grid", models)
    Path("examples").symlink_to(EXAMPLES)
    (line,) = (line[2:] for line in commands_of("docs/runs.md") if "study=graph" in line)
    assert refusal("study", *line, *words) == str([model] * 3)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (SPEEDS, "no edges to remove"),
        ((*SPEEDS, "task=impute"), "no edges to remove"),
        (("dataset.edges=0",), "no edges to remove"),
        (("task=link",), "the edges are what is predicted"),
        (("dataset=generated_events",), "the events themselves"),
        (("model=mlp",), "model=mlp reads no edges"),
        ((*SPEEDS, ROADS, "model=ridge"), "model=ridge reads no edges"),
        (("dataset=csv", "dataset.series=absent.csv"), "absent.csv"),
        (("settings=ablate_edges=shuffle",), "Leave it out"),
        (("model.update=gru", "model.d_state=4"), "has no effect"),
        (("seed=1",), 'Did you mean "seeds"'),
    ],
)
def test_a_question_without_meaning_gets_one_error_before_anything_runs(words, message):
    assert message in refusal("study", "study=graph", *words)
    assert not Path("runs").exists()
