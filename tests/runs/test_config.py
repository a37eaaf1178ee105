import pytest
import torch

from graphmamba import GraphMamba
from graphmamba.errors import SettingError
from graphmamba.runs.config import CONF, compose_training
from graphmamba.runs.identity import essentials, identity
from graphmamba.runs.settings import RunSettings
from graphmamba.tasks.registry import TASKS, task_spec


def test_settings_apply_in_the_order_base_task_model_preset_command_line():
    def rate(*words):
        return compose_training(words)["optimizer"]["lr"]

    assert rate() == rate("dataset=cora", "preset=none") == 0.01
    assert rate("dataset=csv", "model=stid") == rate("dataset=csv", "preset=look_back") == 0.005
    assert rate("dataset=csv") == 0.01
    assert rate("dataset=csv", "model=original") == 0.01
    assert rate("dataset=cora") == 0.02
    assert rate("dataset=cora", "optimizer.lr=0.3") == 0.3


def test_identity_ignores_where_and_how_a_run_is_shown():
    plain = identity(compose_training([]))
    assert identity(compose_training(["run_dir=a", "logger=wandb", "resume=true"])) == plain
    assert identity(compose_training(["seed=1"])) != plain != identity(compose_training(["model.d_conv=1"]))


def test_every_data_set_has_a_config_and_a_loader():
    assert {path.stem for path in CONF.glob("dataset/*")} == {
        name for task in TASKS for name in task_spec(task).datasets
    }


@pytest.mark.parametrize(
    "preset", sorted(str(x.relative_to(CONF / "preset"))[:-5] for x in CONF.glob("preset/**/*_*_*.yaml"))
)
def test_a_preset_applies_by_itself_or_by_its_folders_name_and_sets_only_known_options(preset):
    recipe, _, name = preset.rpartition("/")
    task = max((task for task in TASKS if f"_{task}_" in name), key=len)
    (dataset, model), asked = name.split(f"_{task}_"), [f"preset={recipe}"] * bool(recipe)
    tuned, untuned = (
        compose_training([f"dataset={dataset}", f"task={task}", f"model={model}", *more])
        for more in (asked, ["preset=none"])
    )
    assert (tuned["applied_preset"], untuned["applied_preset"]) == (preset, None)
    assert essentials(tuned).keys() == essentials(untuned).keys()
    assert RunSettings(**tuned).model["name"] == RunSettings(**untuned).model["name"] == model
    assert tuned["dataset"] == untuned["dataset"]  # a preset never changes the protocol


def test_a_recipe_that_does_not_exist_is_refused_with_those_that_do():
    with pytest.raises(SettingError, match=r"no preset=best for cora_node_gin. There is for: .*cora_node_graphmamba"):
        compose_training(["dataset=cora", "model=gin", "preset=best"])


def test_the_keys_of_a_model_have_the_defaults_of_its_constructor():
    """Under a task that has no recipe for it."""
    keys = compose_training(["~model_on_task"])["model"]
    assert keys.pop("name") == "graphmamba" and keys["hidden_channels"] == 64 and keys["d_state"] == 16
    built = []
    for options in (keys, {}):
        torch.manual_seed(0)
        built.append(GraphMamba(3, **options).state_dict())
    torch.testing.assert_close(*built, rtol=0, atol=0)


@pytest.mark.parametrize("task", TASKS)
def test_the_defaults_of_a_task_stand_in_its_config_alone(task):
    fields = task_spec(task).settings.model_fields
    assert fields.keys() == compose_training([f"task={task}"])["task"].keys()
    assert all(field.is_required() for field in fields.values())
