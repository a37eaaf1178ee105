"""A stream of the pretrained model. There is no run folder, so its state holds the model too."""

import json
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from graphmamba.errors import RunError
from graphmamba.files import FORMAT, check_format, read_tensors
from graphmamba.runs.formats import migrate_description
from graphmamba.runs.saved import described_model, description
from graphmamba.tasks.series.forecast.predictor import ForecastPredictor
from graphmamba.tasks.series.forecast.stream import Stream
from graphmamba.tasks.serving.stream_state import with_prefix
from graphmamba.zero_shot.models import with_own_quantiles


class PretrainedStream(Stream):
    @classmethod
    def opened(cls, path: str | Path, device: torch.device) -> Self:
        tensors, notes = read_tensors(path := Path(path).expanduser())
        if "description" not in notes:
            raise RunError(f"{path} is not a stream of the pretrained model. Open it with the model that wrote it.")
        saved = json.loads(notes["description"])
        check_format(path, saved["format"])
        model, reading = described_model(migrate_description(saved), path, False)
        with_own_quantiles(model).load_state_dict(with_prefix(tensors, "weights."))
        return cls(ForecastPredictor(model.eval(), reading).to(device), path)

    def beside_state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        model = self._trained
        saved = {"format": FORMAT} | description(model, model.options, self._reading)
        return {f"weights.{name}": x for name, x in model.state_dict().items()}, {"description": saved}
