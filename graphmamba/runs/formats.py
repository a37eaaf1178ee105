"""The only file that knows earlier releases: a record of any format goes in, and a complete one of today's comes out.

The tables hold what older records left unsaid, because their release could do nothing else. They are facts about
those releases, so they never follow a default. A new key needs an entry, and ``files.FORMAT`` a higher number.
"""

import json
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from data_pipelines.graphs.featurizers import FEATURIZERS
from graphmamba.errors import RunError
from graphmamba.files import FORMAT, read_json
from graphmamba.runs.identity import essentials, nested

Json = dict[str, Any]
MINUS = "\N{MINUS SIGN}"


def _null(keys: str) -> Json:
    return dict.fromkeys(keys.split())


# Settings, by section and name. A value other than null also takes the place of a null, which used to mean it.
_STACK = {"block": "s6", "alpha": 0.1, "aggr_dropout": 0.0} | _null("aggr_norm history_length memory")
_STACK |= dict.fromkeys(("both_ways", "rotate", "shared_decay", "running_mean", "virtual_node"), False)
_STACK |= {"num_orders": 8, "feed_forward": 0, "update_layers": None}
SETTINGS: dict[str, dict[str, Json]] = {
    "model": {
        **dict.fromkeys(("graphmamba", "original"), _STACK),
        **{name: {"alpha": 0.1} for name in ("gcn", "gat", "gatv2", "gin", "mlp", "appnp", "gcnii")},
    },
    "task": {
        "node": {"temperature": 0.5, "distance": "squared", "balanced": False, "feature_weights": False}
        | _null("objective calibrate drop_edge node_dropout decorr consistency batch_nodes"),
        "link": {"fanouts": [10, 5]} | _null("batch_size batches_per_epoch"),
        "graph": {"pooling": ["mean"], "loss": "mse", "random_walk_steps": 0, "laplacian_vectors": 0}
        | {"relu": False, "pooled_norm": False}
        | _null("objective calibrate"),
        "forecast": {"robust": False, "disturbed": 0.0, "season_blocks": "small", "adaptation": 0.0}
        | _null("quantiles bounds seasons cycles faults blend"),
        "impute": {"readings_only": False, "node_order": "name"},
        "future_link": {"robust": False, "partners": 0, "new_pair_weight": 1.0, "calibrate": None, "cooccurrence": 0},
        "temporal_node": {"robust": False, "node_order": "name", "chunk": 256}
        | _null("objective output_limit calibrate"),
        "next_event": {"latest_only": False, "calibrate": None, "cooccurrence": 0},
    },
    "dataset": {
        "graph_csv": {"robust": False},
        "pyg": {"robust": False, "edge_features": False, "features": None},
        "peptides_func": {"features": "basic"},
    },
}

# What a model keeps of its data, by its task, and within that by the key under which an object stands.
_SERVED_AS_IT_IS: Json = {"rules": [], "share": [], "bias": [], "weights": None, "class_weights": None}
_GRAPHS = {"attributes": [], "serving": _SERVED_AS_IT_IS} | _null("channels edge_channels steps types split")
_GRAPHS |= _null("classes targets")
_ONE_GRAPH = _GRAPHS | {"weighted": False, "many_graphs": False, "several": False} | _null("names columns")
_COLUMN: Json = {"ordinary": None, "robust": False, "dated": False, "day_first": None, "missing": []}
_SERIES = {"static_channels": 0, "node_columns": {}} | _null("train_steps seen_until day_first pattern")
_SERIES |= _null("ordinary known_ordinary") | {key: [] for key in ("known", "known_mean", "known_deviation", "unseen")}
_SERIES |= {key: [] for key in ("longest_repeat", "counts", "seasons", "multiplicative")}
_EVENTS = _null("ordinary blend seen")
METADATA: dict[str, Json] = {
    **dict.fromkeys(("node", "link"), _ONE_GRAPH),
    "graph": _GRAPHS | {"featurizer": None},
    "forecast": _SERIES | {"intermittent": [], "blends": [], "trained_until": None},
    "impute": _SERIES | {"listed": [], "directions": [], "blend": [], "ratios": []},
    "future_link": _EVENTS,
    "temporal_node": {"serving": _SERVED_AS_IT_IS} | _null("log own_features targets with_labels"),
    "next_event": {},
}
INNER: dict[str, Json] = {
    **dict.fromkeys(("columns", "channels", "edge_channels"), _COLUMN),
    **dict.fromkeys(("events", "table"), _EVENTS),
    "series": _SERIES,
    "targets": _null("linear extremes"),
    "cut": _null("timezone day_first span"),
}

# A model did not name its data set. These were the only molecules.
PEPTIDES = {"in_channels": 26, "num_classes": 10, "several": True} | _null("channels edge_channels")
ASSUMED_PERIODS = 100  # The length of a log whose span was not saved.
FIRST_READER = {"service_calendar": False}  # It knew no opening hours.

RECORD: Json = {
    "overrides": None,
    "inputs": [],
    "started_in": None,
    "pictures": ["forecast.png", "coverage.png"],
    "metrics": [
        *([name, True] for name in ("accuracy", "auroc", "average_precision", "mrr", "hits_at_10")),
        *([name, False] for name in ("loss", "mae", "rmse", "mse", "mape", "width", "pinball")),
    ],
}


def read_record(path: Path) -> Json:
    """A ``run.json``."""
    record = read_json(path)
    if record["format"] == FORMAT or "settings" not in record:
        return record
    return RECORD | record | {"settings": essentials(_config(nested(record["settings"]), record["format"]))}


def read_config(path: Path, record: Path) -> Json:
    """A ``config.yaml``, whose format is that of ``record``, a JSON file of the same run."""
    config: Any = OmegaConf.to_container(OmegaConf.load(path))
    version = read_json(record)["format"]
    return config if version == FORMAT else {"trust_code": False, "overrides": None} | _config(config, version)


def read_description(path: Path) -> Json:
    """A ``model.json``."""
    return migrate_description(read_json(path))


def migrate_description(saved: Json) -> Json:
    if saved["format"] == FORMAT or (task := saved.get("task", {}).get("name")) is None:
        return saved
    saved, reader = _sections(saved), _reader(saved["reading"], saved["format"])
    if task not in METADATA:
        return saved
    data = _metadata(saved["data"], METADATA[task])
    if task == "graph" and all(data.get(key) == value for key, value in PEPTIDES.items()):
        data["featurizer"] = json.loads(json.dumps(asdict(FEATURIZERS["basic"])))
    series, cut = data if "clock" in data else data.get("series"), _snapshots(data).get("cut")
    if cut and cut["span"] is None and cut["period"] is not None:
        cut["span"] = [cut["origin"], cut["origin"] + ASSUMED_PERIODS * cut["period"]]
    if reader == 1 and series:
        saved["reading"] |= FIRST_READER
        series["clock"]["period"] = _with_shift(series, saved["reading"])
    if reader < 3:
        return saved | {"data": _with_todays_names(data), "former_nodes": series["nodes"] if series else []}
    return saved | {"data": data}


def migrate_state(saved: Json, tensors: Json, notes: Json, fingerprint: Callable[[object], str]) -> tuple[Json, Json]:
    """The state of a stream of the model that ``saved`` describes.

    ``fingerprint`` gives the hash by which a state names its model, from a series' nodes.
    """
    import torch  # slow to import, and reading run folders does without

    if notes["format"] == str(FORMAT):
        return tensors, notes
    if "step" in notes and "settled" not in notes:  # A stream of snapshots held no events back.
        notes |= {"settled": notes["step"], "held": json.dumps({"source_names": [], "target_names": []})}
        tensors["held.time"] = torch.zeros(0, dtype=torch.float64)
        tensors["held.features"] = torch.zeros(0, len(_snapshots(saved["data"])["columns"]))
    if "tick" in notes:
        notes.setdefault("latest", repr(max(tensors["held.time"].tolist(), default=-math.inf)))
    if "times" in notes:  # A stream of readings settled each step at once, in its model's zone.
        steps, zone = len(json.loads(notes["times"])), saved["data"]["clock"]["timezone"]
        unsaid = {"new_nodes": [], "settled": steps, "zone": zone, "pattern": None, "alerts": None}
        notes = {key: json.dumps(value) for key, value in unsaid.items()} | notes
    if (former := saved.get("former_nodes")) is None:
        return tensors, notes
    if notes["model"] == fingerprint(former):
        notes["model"] = fingerprint(_respelled(former))
    for key in notes.keys() & {"names", "new_nodes"}:
        notes[key] = json.dumps(_respelled([*former, *json.loads(notes[key])])[len(former) :])
    if "held" in notes:
        notes["held"] = json.dumps({key: _respelled(names) for key, names in json.loads(notes["held"]).items()})
    return tensors, notes


def _config(config: Json, version: int) -> Json:
    config = _null("init_from ablate_edges") | _sections(config) | {"refit": bool(config.get("refit"))}
    config["trainer"] = {"split_batches": False} | config["trainer"]
    dataset, reader = config["dataset"], _reader(config["dataset"], version)
    if dataset["name"] == "graph_csv":
        dataset.setdefault("node_order", "content" if reader == 3 else "name")
    if dataset["name"] in ("csv", "python") and reader == 1:
        dataset |= FIRST_READER
    return config


def _reader(settings: Json, version: int) -> int:
    """Takes out the number of the reader of tables. Since format 5 there is only the third."""
    return settings.pop("reader_version", None) or (1 if version < 5 else 3)


def _sections(config: Json) -> Json:
    config = dict(config)
    for section in SETTINGS.keys() & config.keys():
        said = config[section]
        unsaid = SETTINGS[section].get(said["name"], {})
        config[section] = said | {key: value for key, value in unsaid.items() if said.get(key) is None}
    if config["task"]["name"] == "impute":  # where a null was said, it means no limits
        config["task"] = {"bounds": "auto"} | config["task"]
    return config


def _metadata(said: Any, unsaid: Json) -> Any:
    if isinstance(said, list):
        return [_metadata(x, unsaid) for x in said] if unsaid else said
    if isinstance(said, dict):
        return unsaid | {key: _metadata(x, INNER.get(key, {})) for key, x in said.items()}
    return said


def _snapshots(data: Json) -> Json:
    """What a model on snapshots keeps of its log."""
    return data["events"] if isinstance(data.get("events"), dict) else data


def _with_shift(series: Json, reading: Json) -> str | float:
    """The first reader moved no stamp. A period now says at which minute its steps lie, or they would be moved."""
    import pandas as pd  # slow to import, and reading run folders does without

    from data_pipelines.series.period import parse_period
    from data_pipelines.series.snapping import shift_of

    clock, seen = series["clock"], series["seen_until"]
    if not (clock["even"] and isinstance(seen, str)) or reading.get("step") is not None:
        return clock["period"]
    step = pd.Timestamp(seen).tz_convert(clock["timezone"]) if clock["timezone"] else pd.Timestamp(seen)
    period = parse_period(clock["period"])
    return str(replace(period, shift=shift_of(step, period)))


def _with_todays_names(data: Any, key: str = "") -> Any:
    """Readers before the third kept ``1002.0`` as it was written, and the first one unusual spaces too."""
    if isinstance(data, dict):
        return {key: _with_todays_names(x, key) for key, x in data.items()}
    if isinstance(data, list) and not all(isinstance(x, str) for x in data):
        return [_with_todays_names(x) for x in data]
    if key in ("nodes", "names", "variables", "columns", "classes", "categories") and data:
        return _respelled(data, key)
    return _respelled([data], "columns")[0] if key == "name" else data


def _respelled(names: Sequence[str], kind: str = "nodes") -> list[str]:
    """A name stays as it is where today's spelling is taken, so that no two become one."""
    from data_pipelines.tables.names import as_name, without_decimals

    def spelled(name: str) -> str:
        if kind in ("variables", "columns") and "=" in name:  # the flag of a category
            column, _, word = name.rpartition("=")
            return f"{as_name(column)}={without_decimals(word.replace(MINUS, '-')).replace('-', MINUS)}"
        return without_decimals(name) if kind in ("classes", "categories") else as_name(name)

    owners = {name: name for name in names}
    pairs = zip(names, map(spelled, names), strict=True)
    return [new if owners.setdefault(new, name) == name else name for name, new in pairs]


def comparable(hashes: dict[str, str], protocol: str, record: Mapping[str, Any]) -> dict[str, str]:
    """Those of the data's ``hashes`` that an unfinished run must have recorded too.

    Up to format 3 they covered features and names as the reader had clamped and spelled them. Such a run goes on if
    its targets and its split are the same.
    """
    if record["format"] > 3 or all(record.get(key, value) == value for key, value in hashes.items()):
        return hashes
    if record.get("protocol") != protocol:
        raise RunError(
            "The run was started with other data: either its files have changed, or they are now read otherwise than "
            "by the release that started it. Finish it with that release, or start anew with overwrite=true."
        )
    warnings.warn(
        "The inputs differ from those that the run began with, either in the files or in how they are now read. Its "
        "targets and its split are the same, so it goes on.",
        stacklevel=1,
    )
    return {}
