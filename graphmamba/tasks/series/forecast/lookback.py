"""The forecaster that reads the look-back alone. The baselines and users' own networks run in it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphmamba.errors import SettingError
from graphmamba.models.baselines.echo_state import DynGESN
from graphmamba.models.ridge import Ridge
from graphmamba.nn.block import State
from graphmamba.nn.cells import Inputs
from graphmamba.scaling import standardised
from graphmamba.tasks.series.columns import Columns
from graphmamba.tasks.series.forecast.indexing import thinned
from graphmamba.tasks.series.forecast.metadata import ForecastMetadata
from graphmamba.tasks.series.forecast.model import ANCHORS, MIN_SCALE, Forecast, Forecaster
from graphmamba.tasks.series.forecast.rules import RULES, last_value
from graphmamba.tasks.series.forecast.settings import ForecastSettings
from graphmamba.tasks.series.forecast.windows import Batch, Windows

MAX_RIDGE_NUMBERS = 1 << 27  # of its float64 Gram matrices: 1 GiB
MAX_RIDGE_ROWS = 1_000_000
MIN_READINGS = 24  # from which an unseen node's own deviation is taken
RANK, WIDTH = 8, 32  # of the effect of known values


class LookbackForecaster(Forecaster):
    """``forecast = anchor + network(inputs)``, in standardised units. The anchors alone are models too.

    Every network gets the same inputs at each step: the readings, whether they are missing, the calendar, the
    seasonal means and known values of this step and the horizon, the node's static features, and embeddings of the
    node and the time of day.
    """

    def __init__(self, metadata: ForecastMetadata, settings: ForecastSettings, options: Mapping[str, Any]) -> None:
        super().__init__(metadata, settings, options)
        name, variables, targets = options["name"], len(metadata.variables), metadata.num_targets
        horizon, known = metadata.horizon, len(metadata.known)
        self.anchor = name if name in ANCHORS else settings.anchor
        self.anchor = "last_value" if self.anchor == "auto" or name in RULES else self.anchor
        dated = Columns(
            calendar=self.calendar_channels, seasonal=(1 + horizon) * targets * self.daily, known=(1 + horizon) * known
        )
        self.ridge_inputs = Columns(lags=metadata.lookback * variables) + dated
        if self.anchor == "ridge" and horizon * targets * len(self.ridge_inputs) ** 2 > MAX_RIDGE_NUMBERS:
            raise SettingError("Ridge regression would need over 1 GiB. Lower dataset.lookback or dataset.horizon.")
        self.ridge = Ridge(len(self.ridge_inputs), horizon * targets) if self.anchor == "ridge" else None
        if name in (*ANCHORS, *RULES):
            return

        embeddings, learns = self._add_embeddings(), name != "dyngesn"
        self.known_effect = KnownEffect(known + self.calendar_channels, horizon) if known and learns else None
        self.outputs = Columns(
            change=horizon * targets,
            scales=2 * horizon * targets * (learns and self.quantiles is not None),
            known_weights=targets * RANK * (self.known_effect is not None),
        )
        features = Columns(readings=variables, missing=variables) + dated + Columns(static=metadata.static_channels)
        self._add_network(features, embeddings, len(self.outputs))
        if self.anchor != "none" and isinstance(head := getattr(self.network, "head", None), nn.Linear):
            # Training then starts at the anchor's error.
            nn.init.zeros_(head.weight)
            nn.init.zeros_(head.bias)

    def forward(self, batch: Batch, state: State | None = None) -> Forecast:
        mean, deviation = self.target_scaler
        if batch.outputs == 1 and (own := self._own_scale(batch.values)) is not None:
            (shift, stretch), targets = own, self.metadata.num_targets
            typical = (batch.values[..., :targets] - shift) / stretch
            batch = replace(batch, values=torch.cat([typical, batch.values[..., targets:]], 3))
            mean, deviation = (mean * stretch + shift)[:, None], (deviation * stretch)[:, None]

        z, scales = self._anchor(batch), torch.zeros(2, device=self.device)
        if self.network is not None:
            rows, state = self.network.run(self._network_inputs(batch), state, last_only=batch.outputs == 1)
            out = self.outputs.split(rows[:, -batch.outputs :].float().unflatten(0, (len(z), -1)).transpose(1, 2))
            z = z[:, -out["change"].shape[1] :] + self._by_step(out["change"])
            if self.known_effect is not None:
                known = standardised(batch.known, *self.known_scaler)
                calendar = batch.calendar[:, :, None, : self.calendar_channels].expand(*known.shape[:3], -1)
                z = z + self.known_effect(out["known_weights"], torch.cat([known, calendar], 3))
            if out["scales"].numel():
                scales = torch.stack([self._by_step(side) for side in out["scales"].chunk(2, 3)], -1)
        scales = (F.softplus(scales) + MIN_SCALE) * deviation[..., None]
        return Forecast(z * deviation + mean, scales.expand(*z.shape, 2), state or {})

    def seasonal_forecast(self, values: Tensor, season: Tensor) -> Tensor:
        shift, stretch = self._own_scale(values) or (0, 1)
        return self.seasonal(season) * stretch + shift

    @torch.no_grad()
    def fit_closed_forms(self, windows: Windows, origins: Mapping[str, Tensor], train_end: int) -> None:
        def examples(
            part: str, of: Callable[[Batch], tuple[Tensor, Tensor | float]]
        ) -> Iterator[tuple[Tensor, Tensor]]:
            """``of`` gives a regression's inputs, and the anchor whose error it learns."""
            for some in thinned(origins[part], MAX_RIDGE_ROWS // len(self.trained)).split(self.batch_size):
                batch = windows.batch(some, self.steps, 1, train_end if part == "train" else None)
                inputs, anchor = of(batch)
                yield inputs, (self._standardised(batch.targets) - anchor).transpose(2, 3)

        if self.ridge is not None:
            self.ridge.fit(*(examples(part, lambda x: (self.lagged(x), 0)) for part in ("train", "val")))
        if isinstance(reservoir := self.network, DynGESN):

            def echoes(batch: Batch) -> tuple[Tensor, Tensor]:
                return reservoir.features(self._network_inputs(batch)), self._anchor(batch)

            reservoir.head.fit(examples("train", echoes), examples("val", echoes))

    def lagged(self, batch: Batch) -> Tensor:
        """``[batch, outputs, nodes, ·]``: what the ridge regression reads. A gap takes the reading before it."""
        lookback = self.metadata.lookback
        values = ((batch.values[:, -(lookback - 1 + batch.outputs) :] - self.mean) / self.deviation).float()
        lags = values.unfold(1, lookback, 1)
        if values.isnan().any():
            lags = lags.gather(-1, (~lags.isnan() * torch.arange(lookback, device=self.device)).cummax(-1).values)
        named = {"lags": lags.flatten(3).nan_to_num(0)} | self._dated(batch, batch.outputs)
        return self.ridge_inputs.cat(named, lags.shape[:3])

    def _anchor(self, batch: Batch) -> Tensor:
        """Standardised, and shaped like the targets."""
        if self.ridge is not None:
            return self._by_step(self.ridge(self.lagged(batch)).float())
        seasonal = self._seasonal_means(batch, batch.outputs)[:, :, 1:]
        if self.anchor == "last_value":
            return self._standardised(last_value(batch.values, self.metadata.lookback, seasonal))
        return self._standardised(seasonal) if self.anchor == "seasonal" else torch.zeros_like(seasonal).float()

    def _network_inputs(self, batch: Batch) -> Inputs:
        readings, mean, deviation = batch.values[:, -batch.steps :], self.mean, self.deviation
        scaled = standardised(readings, mean, deviation) if self.settings.robust else (readings - mean) / deviation
        named = {"readings": scaled.nan_to_num(0), "missing": readings.isnan(), "static": self.static[None, None]}
        return self._inputs(batch, named | self._dated(batch, batch.steps))

    def _dated(self, batch: Batch, steps: int) -> dict[str, Tensor]:
        """What is known of each of the last ``steps`` steps and its horizon."""
        known = standardised(batch.known, *self.known_scaler).unfold(1, 1 + self.metadata.horizon, 1)
        return {
            "calendar": batch.calendar[:, batch.steps - steps : batch.steps, None],
            "seasonal": self._standardised(self._seasonal_means(batch, steps)).transpose(2, 3).flatten(3),
            "known": known[:, -steps:].flatten(3),
        }

    def _seasonal_means(self, batch: Batch, steps: int) -> Tensor:
        return self.seasonal(batch.season[:, -steps:], None if batch.fold is None else batch.fold[:, -steps:])

    def _own_scale(self, values: Tensor) -> tuple[Tensor, Tensor] | None:
        """The shift and stretch ``[batch, 1, nodes, targets]`` from a typical node to an unseen one's look-back."""
        if not self.metadata.unseen or self.carries_state:
            return None
        (mean, deviation), unseen = self.target_scaler, ~self.trained[:, None]
        window = values[:, -self.metadata.lookback :, :, : self.metadata.num_targets]
        level, count = window.nanmean(1, keepdim=True), window.isfinite().sum(1, keepdim=True)
        spread = (window - level).square().nanmean(1, keepdim=True).sqrt()
        stretch = (spread / deviation).where(unseen & (count >= MIN_READINGS) & (spread > 0), 1)
        return (level - mean * stretch).where(unseen & (count > 0), 0), stretch

    def _standardised(self, targets: Tensor) -> Tensor:
        mean, deviation = self.target_scaler
        return ((targets - mean) / deviation).float()

    def _by_step(self, x: Tensor) -> Tensor:
        """From ``[batch, outputs, nodes, horizon·targets]`` to the shape of a forecast."""
        return x.unflatten(3, (self.metadata.horizon, -1)).transpose(2, 3)


class KnownEffect(nn.Module):
    """How known values move each step: ``effect[h] = Σ_r weight_r·(shape_r[t + h] − shape_r[t]·fade[h, r])``.

    A small MLP makes the shapes from the known values and the calendar at each time, so a holiday can act on some
    hours alone. The network gives each node its weights. What the present's values did is in the readings already,
    hence the second term. A step of the horizon costs no pass through the network.
    """

    def __init__(self, channels: int, horizon: int) -> None:
        super().__init__()
        self.shapes = nn.Sequential(
            nn.Linear(channels, WIDTH), nn.SiLU(), nn.Linear(WIDTH, WIDTH), nn.SiLU(), nn.Linear(WIDTH, RANK)
        )
        self.fade = nn.Parameter(torch.zeros(horizon, RANK))

    def forward(self, weights: Tensor, ahead: Tensor) -> Tensor:
        """``[batch, outputs, horizon, nodes, targets]``.

        ``weights`` is ``[batch, outputs, nodes, targets·RANK]``, and ``ahead`` ``[batch, ·, nodes or 1, channels]``
        ends with the last output's horizon.
        """
        outputs, horizon = weights.shape[1], len(self.fade)
        shapes = self.shapes(ahead[:, -(outputs + horizon) :]).float().unfold(1, 1 + horizon, 1)
        change = shapes[..., 1:] - shapes[..., :1] * self.fade.T  # [batch, outputs, nodes or 1, RANK, horizon]
        return torch.einsum("bontr,bonrh->bohnt", weights.unflatten(3, (-1, RANK)), change)
