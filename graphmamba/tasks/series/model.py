"""What the saved modules of forecasts and of gaps share."""

from collections.abc import Iterable, Mapping
from typing import Any

from torch import Tensor, nn

from graphmamba.errors import SettingError


class SeriesModel(nn.Module):
    """Keeps what it was built from: the ``metadata`` of its series, its ``settings``, and its ``model`` section."""

    def __init__(self, metadata: Any, settings: Any, options: Mapping[str, Any]) -> None:
        super().__init__()
        self.metadata, self.settings, self.options = metadata, settings, options

    def record(self, **changes: Any) -> None:
        """Changes fields of the metadata, such as those that validation decides."""
        self.metadata = self.metadata.replace(**changes)

    def inherit(self, weights: Mapping[str, Tensor], needed: Iterable[str] = ()) -> None:
        """Takes ``weights`` from the model of ``init_from``. They must hold all parameters, and what is ``needed``."""
        try:
            missing, spare = self.load_state_dict(weights, strict=False)
            fits = not spare and {*dict(self.named_parameters()), *needed}.isdisjoint(missing)
        except RuntimeError:
            fits = False
        if not fits:
            raise SettingError(
                "The model of init_from has another shape. Leave out the model.* and task.* settings that change it."
            )
