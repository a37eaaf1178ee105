"""Saved models, as users call them."""

from pathlib import Path
from typing import Any

from graphmamba.runs.saved import open_model
from graphmamba.runs.trained.events import TrainedFutureLinker, TrainedLabeller
from graphmamba.runs.trained.forecaster import TrainedForecaster
from graphmamba.runs.trained.static import TrainedClassifier, TrainedGraphClassifier, TrainedLinker

TRAINED = {
    "node": TrainedClassifier,
    "link": TrainedLinker,
    "graph": TrainedGraphClassifier,
    "future_link": TrainedFutureLinker,
    "temporal_node": TrainedLabeller,
    "forecast": TrainedForecaster,
}


def load(path: str | Path, *, trust_code: bool = False) -> Any:
    """Opens the model of a run folder, or a copy of its ``model`` folder.

    A model with a user's own class in it imports that class, and so is opened only with ``trust_code``.
    """
    model, reading = open_model(Path(path).expanduser(), trust_code)
    return TRAINED[model.settings.name](model, reading)
