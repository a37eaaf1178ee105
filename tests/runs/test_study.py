from pathlib import Path

import pandas as pd
import pytest
import yaml

from graphmamba.runs.config import CONF, compose_training
from graphmamba.runs.reports.intervals import Difference
from graphmamba.runs.reports.records import find_records
from graphmamba.runs.studies.verdicts import outcome, verdict
from tests.commands import TINY, command, refusal

OWN = {
    "name": "mine",
    "settings": " ".join(TINY),
    "seeds": 2,
    "baseline": "none",
    "arms": {"none": {"settings": "model.update=none"}, "gru": {"settings": "model.update=gru"}},
    "contrasts": {"gru": {"arm": "gru", "against": "none", "primary": True}},
    "cases": {"small": {"settings": "dataset=generated", "margin": 0.01}},
}


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch, no_network):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("graphmamba.runs.reports.report.comparison_figures", lambda _: {})


def own(**changes):
    Path("mine.yaml").write_text(yaml.safe_dump(OWN | changes))
    return "study", "study=mine.yaml", "jobs=1"


@pytest.mark.parametrize(
    ("low", "high", "expected", "gain", "no_loss"),
    [
        (-0.9, 0.9, "equivalent", "fails", "holds"),
        (0.1, 0.9, "equivalent", "fails", "holds"),
        (0.5, 2.5, "effect", "holds", "holds"),
        (-2.5, -0.5, "effect", "fails", "fails"),
        (0.1, 1.1, "inconclusive", "open", "holds"),
        (-1.5, 9.0, "inconclusive", "open", "open"),
        (float("nan"), float("nan"), "inconclusive", "open", "open"),
    ],
)
def test_the_decision_rule_at_a_margin_of_one(low, high, expected, gain, no_loss):
    found = Difference(5, (low + high) / 2, low, high)
    assert (verdict(found, 1), outcome("gain", found, 1), outcome("no_loss", found, 1)) == (expected, gain, no_loss)


def test_the_quick_study_gets_both_controls_right(capsys):
    spared = [f"~study.{part}.{arm}" for part in ("arms", "contrasts") for arm in ("gru", "none")]
    command("study", "size=quick", "jobs=1", "cases=[control_memory,control_no_memory]", *spared)
    table = pd.read_csv("runs/bottleneck-quick/report/verdicts.csv").query("against == 'mamba_reset'")
    memory, no_memory = (table[table["case"] == f"control_{name}"] for name in ("memory", "no_memory"))
    assert memory["verdict"].tolist() == ["equivalent", "effect", "effect"]
    assert memory["gain"].iloc[0] == pytest.approx(0, abs=1e-5)
    assert (memory["growth_low"].iloc[1:] > 0).all()
    assert memory["memory_length"].is_monotonic_increasing
    assert no_memory["verdict"].tolist() == ["equivalent"] * 3
    assert "Do not trust" not in capsys.readouterr().out


@pytest.mark.parametrize(("name", "size"), [("bottleneck", "long"), ("findings", "planetoid")])
def test_every_arm_of_the_committed_studies_names_settings_that_exist(name, size, monkeypatch):
    assert {path.stem for path in (CONF / "study").iterdir()} == {"bottleneck", "findings"}

    def compose_last_levels(study, *_):
        cells = {(cell.case if cell.arm == "flat" else "", cell.arm): cell for cell in study.cells()}
        assert all(compose_training(study.words(cell))["applied_preset"] is None for cell in cells.values())
        raise SystemExit(f"{len(cells)} arms")

    monkeypatch.setattr("graphmamba.runs.studies.command.run_grid", compose_last_levels)
    assert refusal("study", f"study={name}", f"size={size}").endswith(" arms")


@pytest.mark.filterwarnings("ignore:The nearest")
def test_the_search_picks_on_validation_with_a_seed_of_its_own_and_nothing_runs_twice():
    words = own(search=["optimizer.lr=1e-9", "optimizer.lr=0.1 trainer.max_epochs=15"], match_parameters=True)
    command(*words)
    search, final = (find_records([f"runs/mine/{part}"]) for part in ("search", "final"))
    assert [(record.seed, record.settings["test"]) for record in search] == [(1000, False)] * 4
    assert sorted((record.seed, record.settings["optimizer.lr"]) for record in final) == [(0, 0.1)] * 2 + [(1, 0.1)] * 2
    assert {record.settings["match_parameters"] for record in final} == {
        record.metrics["parameters"] for record in final if record.settings["model.update"] == "none"
    }
    before = {path: path.stat().st_mtime_ns for path in Path("runs").glob("**/metrics.json")}
    command(*words, "seeds=3")
    after = {path: path.stat().st_mtime_ns for path in Path("runs").glob("**/metrics.json")}
    assert before.items() <= after.items() and len(after) == len(before) + 2


def test_a_failed_arm_is_reported_decides_nothing_and_fails_its_control(capsys):
    arms = OWN["arms"] | {"gru": {"settings": "model.update=absent.Layer"}}
    cases = {"small": OWN["cases"]["small"] | {"must_find": "effect"}}
    assert "2 of the study's runs failed" in refusal(*own(arms=arms, cases=cases))
    assert pd.read_csv("runs/mine/report/verdicts.csv")[["verdict", "failed"]].to_numpy().tolist() == [
        ["inconclusive", 2]
    ]
    assert "Do not trust" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("changes", "words", "message"),
    [
        ({"baseline": "non"}, "", 'Did you mean "none"'),
        ({"seed": 3}, "", 'Did you mean "study.seeds"'),
        ({"settings": "model.layers=2"}, "", 'Unknown option "model.layers"'),
        ({"settings": "'"}, "", "cannot be read"),
        ({}, "cases=big", "Choose from: small"),
        ({}, "size=quick", "Choose from: full"),
        ({}, "seeds=1", "seeds=1"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(changes, words, message):
    assert message in refusal(*own(**changes), *words.split())
    assert not Path("runs").exists()


@pytest.mark.parametrize(("name", "message"), [("bottlenek", "bottleneck"), ("absent.yaml", "absent.yaml")])
def test_an_unknown_study_is_refused(name, message):
    assert message in refusal("study", f"study={name}")
