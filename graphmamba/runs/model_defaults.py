"""Makes the defaults of a model's constructor the defaults of its config, so that each stands in one place."""

import ast
from pathlib import Path
from typing import Any

from hydra.core.config_store import ConfigStore

MODELS = Path(__file__).parents[1] / "models"
FROM_THE_DATA = ("out_channels", "num_nodes", "window", "edge_dim", "embedding_channels")
# Each class with its module, and the further arguments that its config leaves out.
CLASSES = {
    "GraphMamba": ("graph_mamba", "update_options", "aggr_options"),
    "ConvStack": ("baselines/conv_stack", "conv", "heads", "attention_dropout"),
    **dict.fromkeys(("APPNP", "GCNII"), ("baselines/pagerank",)),
    **dict.fromkeys(("DCRNN", "EvolveGCN", "TGCN"), ("baselines/recurrent",)),
    **{name: (f"baselines/{name.lower()}",) for name in ("DynGESN", "GESN", "GGSNN", "STID")},
}


def constructor_defaults(name: str) -> dict[str, Any]:
    """Reads the source, because importing torch would keep a mistyped command waiting for seconds."""
    module, *left_out = *CLASSES[name], *FROM_THE_DATA
    tree = ast.parse((MODELS / f"{module}.py").read_text(encoding="utf-8"))
    (members,) = (x.body for x in tree.body if isinstance(x, ast.ClassDef) and x.name == name)
    (given,) = (x.args for x in members if isinstance(x, ast.FunctionDef) and x.name == "__init__")
    defaults = [*given.defaults, *given.kw_defaults]
    pairs = zip([*given.args, *given.kwonlyargs][-len(defaults) :], defaults, strict=True)
    return {key.arg: ast.literal_eval(value) for key, value in pairs if value and key.arg not in left_out}


def store_model_defaults() -> None:
    """A file in ``conf/model`` then lists ``<class>_arguments`` under ``defaults``, and holds only what differs."""
    for name in CLASSES:
        ConfigStore.instance().store(f"{name}_arguments", constructor_defaults(name), group="model")
