"""What the network is told of each reading: many simple estimates of it, and how far each can be trusted.

A *baseline* is a series that a node's own should follow: its mean, a seasonal profile, a regression on its peers, or
its neighbours' mean. The node's residual from a baseline is known wherever it has a reading, and is carried into a gap
from both ends. A baseline plus such a residual is a *candidate*.
"""

import torch
from torch import Tensor

from data_pipelines.influence import softly_bounded
from graphmamba.scaling import squashed
from graphmamba.tasks.series.columns import Columns
from graphmamba.tasks.series.impute.kernels import decayed_sums
from graphmamba.tasks.series.impute.linear import LinearEstimates
from graphmamba.tasks.series.impute.readings import NearestReadings, or_else
from graphmamba.tasks.series.metadata import SeriesMetadata

SHORT, LONG = 6, 96  # steps: the time scales of the running means of a residual
GAIN = 2  # makes the differences between candidates, which are small, about as large as the other inputs


class Features:
    """Names the network's inputs, and computes them. The order of the names is that of a saved model's weights.

    Attributes:
        candidates: The first of ``columns``. Each is ``GAIN·(candidate − first estimate)``.
        columns: What each target has at each step.
        covariates: What each node has at each step.
    """

    def __init__(self, metadata: SeriesMetadata, readings_only: bool) -> None:
        past, calendar_and_known = len(metadata.inputs), metadata.clock.channels + len(metadata.known)
        self.covariates = Columns(past=past, missing=past, known=calendar_and_known, static=metadata.static_channels)
        if readings_only:
            self.candidates, self.columns = Columns(), Columns("reading", "present")
            return
        profiles, seasonal = [f"profile{place}" for place in range(len(metadata.seasons))], bool(metadata.seasons)
        baselines = "regression", *["seasonal_regression"] * seasonal, "neighbours", *profiles, "mean"
        self.candidates = Columns(
            *(f"{name}_{way}" for name in baselines for way in ("alone", "line", "short", "long")),
            *("reading_before", "reading_after", "autoregression", *["seasonal_autoregression"] * seasonal),
        )
        self.columns = self.candidates + Columns(
            *(f"{name}_{way}" for name in baselines for way in ("rise", "scatter")),
            *(f"{name}_weight" for name in profiles),
            *("log_since", "log_until", "inverse_since", "inverse_until", "place_in_gap", "present", "surprise"),
            *("reading", "unexplained", "neighbours_present", "readings_nearby", "familiar"),
        )

    @torch.autocast("cpu", enabled=False)  # a solver needs all its digits
    def __call__(self, linear: LinearEstimates) -> dict[str, Tensor]:
        """By name: the ``first`` estimate of ``z``, all ``columns`` in one tensor, and each of the ``covariates``.

        Shapes: ``[nodes, targets, steps]``, ``[columns, nodes, targets, steps]`` and ``[channels, nodes, steps]``.
        """
        z, past = linear.z, linear.variables[:, linear.targets :].transpose(0, 1)
        first = linear.autoregression if self.candidates else torch.zeros_like(z)
        named = {"reading": z.nan_to_num(0), "present": ~z.isnan()} | (_described(linear) if self.candidates else {})
        columns = self.columns.stack(named, 0)
        columns[: len(self.candidates)].sub_(first).mul_(GAIN)
        return {
            "first": first,
            "columns": columns,
            "past": softly_bounded(past.nan_to_num(0), -5, 5),
            "missing": past.isnan(),
            "known": linear.readings.covariates.expand(len(z), -1, -1).permute(2, 0, 1),
            "static": linear.statistics.static.T[:, :, None].expand(-1, -1, z.shape[2]),
        }


def _described(linear: LinearEstimates) -> dict[str, Tensor]:
    z, first, nearest = linear.z, linear.autoregression, linear.nearest
    residuals, (before, after) = Residuals(z, nearest, linear.readings.elapsed), nearest.ends(z)
    return {
        **{f"{name}_{way}": y for name, x in linear.baselines.items() for way, y in residuals.added_to(x).items()},
        **{f"profile{place}_weight": x.weight.log1p() / 2 for place, x in enumerate(linear.profiles)},
        **linear.autoregressions,
        "reading_before": or_else(before, first),
        "reading_after": or_else(after, first),
        "log_since": (nearest.since.clamp(max=1e4).log1p() - 2) / 2,
        "log_until": (nearest.until.clamp(max=1e4).log1p() - 2) / 2,
        "inverse_since": 1 / nearest.since.clamp(min=1),
        "inverse_until": 1 / nearest.until.clamp(min=1),
        "place_in_gap": nearest.later - 0.5,
        "surprise": squashed(GAIN * (z - first).nan_to_num(0)),
        "reading": or_else(z, first).clamp(-5, 5),
        "unexplained": linear.regression.unexplained.clamp(min=1e-3).log() / 3,
        "neighbours_present": linear.neighbours_mean.weight,
        "readings_nearby": residuals.weight / (2 * LONG),
        "familiar": linear.familiar,
    }


class Residuals:
    """Carries the residual of ``z`` from a baseline to every step. A reading has no part in what its own step gets."""

    def __init__(self, z: Tensor, nearest: NearestReadings, elapsed: Tensor) -> None:
        self.z, self.nearest, self._alone = z, nearest, nearest.distance.isinf()
        self._short, self._long = ((-elapsed / steps).exp() for steps in (SHORT, LONG))
        self.weight = decayed_sums(z, self._long)[1]

    def added_to(self, baseline: Tensor) -> dict[str, Tensor]:
        """The baseline alone; plus the residual as interpolated, and as its two running means; and how that moves."""
        residual = self.z - baseline
        before, after = (x.nan_to_num_(0).masked_fill_(self._alone, 0) for x in self.nearest.ends(residual))
        long = decayed_sums(residual, self._long)[0] / (self.weight + 1)
        total, weight = decayed_sums(residual, self._short)
        scatter = decayed_sums((residual - long).abs(), self._long)[0] / (self.weight + 1)
        return {
            "alone": baseline,
            "line": baseline + torch.lerp(before, after, self.nearest.later),
            "short": baseline + (total + 0.01 * long) / (weight + 0.01),
            "long": baseline + long,
            "rise": squashed(after - before),
            "scatter": (scatter + 0.02).log() / 2 + 0.7,
        }
