"""A setting changes the run, or is refused."""

from pathlib import Path

import pytest
import torch

from graphmamba.errors import SettingError
from graphmamba.models.building import build_network
from graphmamba.runs.config import compose_training
from graphmamba.runs.typed_keys import refuse_unused
from graphmamba.tasks.unused_keys import unused_keys
from tests.commands import TINY, refusal
from tests.tasks.test_contract import EXAMPLES

FORMAT_2 = Path(__file__).parents[1] / "formats/2"
OTHER_VALUES = {
    **dict.fromkeys(("share_weights", "rotate", "running_mean", "sample_in_eval", "zero_init"), True),
    **dict.fromkeys(("num_hops", "d_state", "d_conv", "expand"), 6),
    **dict.fromkeys(("alpha", "update_dropout", "gate_mean", "gate_std"), 0.3),
    **dict.fromkeys(("shared_decay", "skip"), False),
    **{"residual": "none", "norm": "layer", "heads": 2, "memory": [2, 5], "form": "contrast", "gate": "unsampled"},
}


@pytest.fixture(scope="module")
def config():
    return compose_training(["model.hidden_channels=8", "model.zero_init=false", "model.dropout=0"])


@pytest.mark.parametrize(
    "choices",
    [
        {},
        {"update": "gru", "num_layers": 2, "aggr": "attention"},
        {"update": "none", "history": "single", "num_layers": 2, "residual": "initial"},
        {"update": "mlp", "history": "depth", "num_layers": 2},
        {"update": "attention", "history": "flat", "num_layers": 2, "residual": "res"},
    ],
)
def test_the_keys_that_count_as_unused_are_those_that_change_no_output(choices, config):
    x, edges, model = torch.randn(6, 3), torch.randint(6, (2, 14)), config["model"] | choices

    def outputs(**changes):
        torch.manual_seed(0)
        network = build_network(model | changes, in_channels=3, out_channels=2, num_nodes=6)
        return torch.cat([network(x, edges), network.eval()(x, edges)])

    before, unused = outputs(), unused_keys(config | {"model": model})
    same = {key for key, value in OTHER_VALUES.items() if torch.equal(outputs(**{key: value}), before)}
    assert same == {key for key in OTHER_VALUES if f"model.{key}" in unused}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("task.fanouts=[3]", "task.batch_size=null"),
        ("dataset=csv task=impute dataset.lookback=48", "task.steps"),
        ("dataset=csv model=ridge optimizer.lr=0.1", "model=ridge"),
        ("dataset=losloop +dataset.step=1h", "reads no table"),
        ("dataset=bitcoin_otc task=next_event dataset.period=1d", "no snapshots"),
    ],
)
def test_a_typed_key_without_effect_is_refused_with_the_choice_that_passes_it_over(words, cause):
    composed = compose_training(words := words.split())
    with pytest.raises(SettingError, match=cause):
        refuse_unused(composed, words, {})
    refuse_unused(composed, words[:-1], {})


def test_a_sweep_may_set_a_key_that_only_some_of_its_jobs_read(config):
    job = config | {"model": config["model"] | {"update": "gru"}}
    refuse_unused(job, ["model.update=mamba,gru", "model.d_state=4"], {})
    with pytest.raises(SettingError, match=r"d_state=4,8 has no effect with model\.update=gru"):
        refuse_unused(job, ["model.update=gru", "model.d_state=4,8", "optimizer.lr=0.1,0.2"], {})


def test_commands_and_fit_refuse_what_they_would_pass_over(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "no effect with model.num_layers=1" in refusal("train", *TINY, "model.residual=res", "run_dir=run")
    assert "none is given" in refusal("predict", f"run_dir={FORMAT_2}/node", "dataset.separator=';'")
    example = EXAMPLES["forecast"]()
    for setting, message in (("model.num_hops=2", "no effect"), ("dataset.edges=a.csv", "has an argument in place")):
        with pytest.raises(SettingError, match=message):
            example.fit(setting, run_dir="run")
    assert not Path("run").exists()
    with pytest.warns(UserWarning, match="does not read edges"):
        example.fit("model=last_value", "plot=false", run_dir="run")
