"""A saved model as users call it, and what the ``predict`` command asks of one."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import pandas as pd
import torch
from pydantic import PositiveFloat, PositiveInt

from data_pipelines.tables.format import TableFormat
from graphmamba.errors import SettingError
from graphmamba.ops.backends import choose_device
from graphmamba.outputs import Output, beside
from graphmamba.tasks.sources.loading import split_format
from graphmamba.validation import Settings, call_with


class Request(Settings):
    """The options of the ``predict`` command. ``training`` is the run's config, if its folder holds that."""

    run_dir: str | int | None
    series: str | list[str] | None
    known: str | list[str] | None
    past: str | list[str] | None
    nodes: str | list[str] | None
    edges: str | list[str] | None
    events: str | list[str] | None
    molecules: str | list[str] | None
    pairs: str | None
    out: str | None
    plot: str | None
    horizon: PositiveInt | None
    quantiles: list[float] | None
    fill: bool
    embedding: bool
    top: PositiveInt | None
    new_only: bool
    exact: bool
    labels: str | list[str] | None
    suspects: str | None
    fault_steps: PositiveInt | None
    false_alarms: PositiveFloat | None
    start: str | float | None
    explain: str | None
    explain_nodes: list[str | int] | str | None
    trust_code: bool
    device: str
    dataset: dict[str, Any]
    training: dict[str, Any] | None = None

    @property
    def beside_explain(self) -> dict[str, str]:
        """The further files that ``explain`` writes."""
        if not self.explain:
            return {}
        suffix = Path(self.explain).name.removeprefix(beside(self.explain, "").name)
        endings = {"delta": f"_delta{suffix}", "attention": f"_attention{suffix}", "picture": ".png"}
        return {name: str(beside(self.explain, ending)) for name, ending in endings.items()}

    @property
    def beside_suspects(self) -> str | None:
        """The picture of a forecaster's ``suspects``."""
        return self.suspects and str(beside(self.suspects, ".png"))

    def outputs(self, out: str, options: Sequence[str]) -> list[Output]:
        """All files that the command may write, with ``out`` for its table, for a model with those ``options``."""
        pictures = [self.beside_suspects] if self.beside_suspects and "false_alarms" in options else []
        named = {"out": out, "suspects": self.suspects, "explain": self.explain, "plot": self.plot}
        return [
            *(Output(f"{key}={x}", x, "picture" if key == "plot" else "table") for key, x in named.items() if x),
            *(Output(f"explain={self.explain}", name) for name in self.beside_explain.values()),
            *(Output(f"suspects={self.suspects}", name) for name in pictures),
        ]

    @property
    def link_options(self) -> dict[str, Any]:
        """Those of ``pairs``, ``top`` and ``new_only`` that were given."""
        return {key: value for key in ("pairs", "top", "new_only") if (value := getattr(self, key))}


class Predictor:
    """What ``graphmamba.fit`` and ``graphmamba.load`` return. Each task has a subclass.

    Attributes:
        model: The torch module, in evaluation mode.
        reading: The ``dataset`` options with which training read its tables.
        device: Where ``model`` is. A subclass sends its inputs there.
    """

    options: tuple[str, ...] = ()
    """The options of the ``predict`` command that it takes, beside those that every task does."""
    default_out = "predictions.csv"
    """Where the ``predict`` command writes without ``out``."""

    def __init__(self, model: Any, reading: Mapping[str, Any]) -> None:
        self.model, self.reading, self.device = model, dict(reading), torch.device("cpu")

    def to(self, device: str | torch.device) -> Self:
        """Moves the model to ``cpu``, ``gpu``, a GPU such as ``cuda:1``, or with ``auto`` to a GPU if there is one."""
        self.device = choose_device(device)
        self.model.to(self.device)
        if self.device.type != "cpu":
            for part in self.model.modules():
                if getattr(part, "backend", None) == "cpu":  # those kernels read no other device
                    part.backend = "auto"
        return self

    def predict(self, *args: Any, **kwargs: Any) -> pd.DataFrame:
        """A table of predictions for new data, in the units and with the names of that data."""
        raise NotImplementedError

    def embed(self, *args: Any, **kwargs: Any) -> pd.DataFrame:
        """A row of ``embedding_<channel>`` for each node, where the task has embeddings."""
        raise SettingError(f"task={self.model.settings.name} gives no embeddings. Use predict.")

    def stream(self, saved: str | Path | None = None) -> Any:
        """An object that takes new data a step at a time, where the task has one. ``saved`` is what it last saved."""
        raise SettingError(f"task={self.model.settings.name} has no stream. Use predict.")

    def answer(self, request: Request) -> tuple[pd.DataFrame, str]:
        """The table that the ``predict`` command writes, and a few words that describe it."""
        raise NotImplementedError

    def table_format(self, given: Mapping[str, Any] | None = None) -> TableFormat:
        """How to read new tables: as in training, except for the options that are ``given`` and not None."""
        given = {key: value for key, value in (given or {}).items() if value is not None}
        return call_with(TableFormat, split_format(self.reading)[0] | given, "dataset")
