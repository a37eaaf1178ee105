"""The keys of a config that its other choices leave without effect.

Limits on the work, such as ``trainer.max_epochs`` or a batch's size, are not among them: a model that needs less keeps
them anyway.
"""

from collections.abc import Iterator, Mapping
from dataclasses import fields
from typing import Any

from data_pipelines.tables.format import TableFormat
from graphmamba.tasks.series.forecast.rules import RULES
from graphmamba.tasks.sources.loading import USERS_TABLES

Unused = Iterator[tuple[str, str]]
"""A section's name and its keys, parted by spaces, and the choice that leaves them unused."""

STACKS = ("graphmamba", "original")
CONV_STACKS = ("gcn", "gat", "gatv2", "gin", "mlp")
FORECAST_RULES = ("last_value", "seasonal", "ridge", *RULES)
GAP_RULES = ("interpolation", "seasonal", "ridge", "neighbours", "autoregression")
EVENT_RULES = ("edgebank", "activity", "pair_counts")
WITHOUT_GRADIENTS = (*FORECAST_RULES, *GAP_RULES, *EVENT_RULES, "lightgbm", "gesn", "dyngesn")
UNREAD_TABLES: dict[str, dict[str, tuple[str, ...]]] = {
    "forecast": {
        **dict.fromkeys(("last_value", "seasonal", *RULES), ("edges", "known", "past", "nodes")),
        "ridge": ("edges", "nodes"),
        "stid": ("edges",),
    },
}
"""The tables that a baseline does not read. It takes them all the same, so that it is scored on the same data."""


def unused_keys(config: Mapping[str, Any]) -> dict[str, str]:
    """Each such key, as on the command line, with the choice that leaves it unused."""
    if "." in config["task"]["name"]:  # a user's own task may read any of them
        return {}
    found = {"model.hidden_channels": "match_parameters"} if config["match_parameters"] else {}
    for words, cause in (*_of_model(config["model"]), *_of_task(config), *_of_dataset(config)):
        section, *keys = words.split()
        found = {f"{section}.{key}": cause for key in keys} | found
    return found


def _of_model(model: Mapping[str, Any]) -> Unused:
    name = model["name"]
    if name in WITHOUT_GRADIENTS:
        yield "optimizer name lr update_lr gate_lr weight_decay final_lr_ratio", f"model={name}"
    if name not in STACKS and "." not in name:
        yield "optimizer update_lr", f"model={name}"
    if name not in (*STACKS, *CONV_STACKS):
        return

    residual, history, update = model.get("residual"), model.get("history"), model.get("update")
    joining = "model.num_layers=1" if model["num_layers"] == 1 else f"model.residual={residual}"
    if model["num_layers"] == 1:
        residual = None
        yield "model residual share_weights virtual_node", joining
    if residual != "initial":
        yield "model alpha", joining
    if residual != "sdf":
        yield "model form", joining
    if residual != "sdf" and history not in ("hops", "flat"):
        yield "model gate gate_mean gate_std sample_in_eval", joining
        yield "optimizer gate_lr", joining
    if name in CONV_STACKS:
        return

    if history not in ("hops", "flat", "paths"):
        yield "model num_hops", f"model.history={history}"
    if history != "walk":
        yield "model num_orders", f"model.history={history}"
    if model["feed_forward"]:
        yield "model self_path transform aggr_norm", f"model.feed_forward={model['feed_forward']}"
    if model["aggr"] != "attention":
        yield "model heads", f"model.aggr={model['aggr']}"
    chosen = f"model.update={update}"
    if update not in ("mamba", "mamba_reset", "mamba_fixed"):
        yield "model block memory rotate shared_decay running_mean", chosen
        if update != "mamba2":
            yield "model d_conv", chosen
        if update not in ("mamba2", "mamba3"):
            yield "model d_state" + " expand" * (update not in ("mlp", "attention")), chosen
    elif model["block"] == "convex":  # it always does these, so only switching one off would be in vain
        off = (key for key in ("rotate", "shared_decay", "running_mean") if not model[key])
        yield " ".join(["model", *off]), "model.block=convex"
    if update == "none":
        yield "model both_ways update_layers update_dropout skip" + " norm" * (not model["feed_forward"]), chosen
        yield "optimizer update_lr", chosen
    if update == "none" or "." in str(update):
        yield "model zero_init", chosen
    if not model["skip"]:
        yield "model zero_init", "model.skip=false"


def _of_task(config: Mapping[str, Any]) -> Unused:
    task, dataset, name = config["task"], config["dataset"], config["model"]["name"]
    model = f"model={name}"
    if task["name"] in ("future_link", "next_event"):
        if name in (*EVENT_RULES, "tgn"):
            yield "task cooccurrence", model
        elif dataset["name"] == "events" and not dataset["bipartite"]:
            yield "task cooccurrence", "a log without dataset.bipartite=true"
    match task["name"]:
        case "node":
            if task.get("batch_size") is None:
                yield "task fanouts", "task.batch_size=null"
            for key in ("batch_size", "drop_edge", "decorr", "consistency"):
                if task.get(key):
                    yield "task batch_nodes", f"task.{key}"
            if not task.get("consistency"):
                yield "task temperature distance balanced", "task.consistency=null"
        case "link" if task["batch_size"] is None:
            yield "task fanouts batches_per_epoch", "task.batch_size=null"
        case "graph" if name == "lightgbm":
            yield " ".join(["task", *task.keys() - {"objective", "select_by", "calibrate", "batch_size"}]), model
        case "graph" | "recording" if task["objective"] == "classification":
            yield "task loss", "task.objective=classification"
        case "forecast":
            if not task.get("quantiles"):
                yield "task adaptation", "task.quantiles=null"
            if name in RULES:
                yield "task blend", model
            if name in FORECAST_RULES:
                yield "task steps serving anchor node_embedding time_embedding", model
            if name == "pretrained":
                yield "task steps serving anchor time_embedding", model
            if name != "graphmamba":
                yield "task disturbed season_blocks" + " cycles" * (name != "lightgbm"), model
            elif task["serving"] == "state":
                yield "task disturbed season_blocks cycles", "task.serving=state"
            elif task["anchor"] not in ("auto", "profiles"):
                yield "task disturbed season_blocks cycles", f"task.anchor={task['anchor']}"
        case "impute" if name == "pretrained":
            yield "task steps readings_only batch_cells", model
        case "impute" if name in GAP_RULES:
            yield "task node_embedding hidden_share readings_only", model
        case "future_link" if name in EVENT_RULES:
            yield "task embedding pair_features activity_features partners new_pair_weight dropout negatives", model
        case "next_event":
            if name in EVENT_RULES:
                yield "task partners negatives historical_weight new_pair_weight ranking_weight", model
            if name in (*EVENT_RULES, "tgn"):
                yield "task embedding latest_only dropout", model
            if name in (*EVENT_RULES, "tgn", "head"):
                yield "task pair_channels output_limit", model
        case "temporal_node":
            if "series" in dataset:
                yield "task activity_features output_limit chunk", "labels on a series"
            elif dataset.get("period") or dataset.get("count"):
                yield "task output_limit chunk", "labels on snapshots, which take task.steps"
            else:
                yield "task steps", "labels on events, which take task.chunk"


def _of_dataset(config: Mapping[str, Any]) -> Unused:
    dataset, task = config["dataset"], config["task"]["name"]
    chosen = f"dataset={dataset['name']}"
    if task in ("impute", "temporal_node"):
        yield "dataset lookback horizon mape", f"task={task}, which reads task.steps at a time"
    if task == "link":
        yield "dataset split missing_labels", "task=link, which draws its split by the seed and reads no labels"
    if task == "next_event":
        yield "dataset period count", "task=next_event, which cuts no snapshots"
    if dataset["name"] not in USERS_TABLES:
        yield " ".join(["dataset", *(field.name for field in fields(TableFormat))]), f"{chosen}, which reads no table"
    if dataset["name"] in ("events", "graph_csv"):
        yield "dataset step step_rule absent_rows node_rows service_calendar", chosen
