"""The estimates of a reading that need no network, and the fitting of their regressions."""

from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from graphmamba.tasks.series.impute.autoregression import fit_equations, smoothed
from graphmamba.tasks.series.impute.kernels import Regression, regressed
from graphmamba.tasks.series.impute.node_statistics import (
    ANOMALIES,
    LEVELS,
    REGRESSIONS,
    ROUNDS,
    NodeStatistics,
    scale_of,
)
from graphmamba.tasks.series.impute.peers import covariances, find_peers
from graphmamba.tasks.series.impute.readings import Mean, NearestReadings, Readings, filled_linearly, or_else

RULES = ("interpolation", "seasonal", "neighbours", "ridge", "autoregression")  # those that model= can name
NEAR = 2  # steps into a long gap at which the first guess lies halfway between interpolation and regression
SHARPNESS = 16  # an autoregression's weight in the mix of both falls with this power of its error
BLIND = 12  # steps from any reading of a node or its peers, at which only the profile is left to go by


class LinearEstimates:
    """Each of ``RULES`` is an attribute ``[nodes, targets, steps]`` in units of ``z``, computed when it is first read.

    It is NaN where the rule has nothing to go by. In training, ``fold`` ``[steps]`` picks each step's regressions.

    Attributes:
        variables: The readings of all variables, as ``z``.
        z: Those of the targets.
    """

    def __init__(self, readings: Readings, statistics: NodeStatistics, fold: Tensor | None = None) -> None:
        self.readings, self.statistics, self.position = readings, statistics, readings.position
        self.fold = torch.zeros(len(readings), dtype=torch.long) if fold is None else fold
        self.variables, self.targets = statistics.encoded(readings.values), statistics.targets
        self.z, self.familiar = self.variables[:, : self.targets], statistics.familiar[:, None, None]

    @cached_property
    def nearest(self) -> NearestReadings:
        return NearestReadings.of(self.z, self.position)

    @cached_property
    def interpolation(self) -> Tensor:
        """The line is straight in the file's units."""
        return self.statistics.scaled(self.nearest.interpolated(self.readings.values[:, : self.targets]))

    @cached_property
    def profiles(self) -> list[Mean]:
        return self.readings.profiles(self.z)

    @property
    def seasonal(self) -> Tensor:
        """The profile of the longest season. Without seasons it is the node's mean."""
        if not self.profiles:
            return torch.zeros_like(self.z)
        return self.profiles[-1].value.where(self.profiles[0].weight > 0, torch.nan)

    @cached_property
    def neighbours_mean(self) -> Mean:
        return self.statistics.neighbours_mean(self.z)

    @cached_property
    def neighbours(self) -> Tensor:
        """A node whose neighbours have no readings at all takes after theirs."""
        mean = self.neighbours_mean.value
        for _ in range(ROUNDS):
            lacking = mean.isnan().all(2, keepdim=True)
            if not (lacking[:, 0, 0] & self.statistics.linked).any():
                break
            mean = self.statistics.neighbours_mean(mean).value.where(lacking, mean)
        return mean

    @property
    def ridge(self) -> Tensor:
        return or_else(self.regression.value, self.neighbours)

    @cached_property
    def regression(self) -> Regression:
        return self.regressed(LEVELS)

    @cached_property
    def baselines(self) -> dict[str, Tensor]:
        """Series without gaps that a node's own should follow, by name."""
        neighbours = filled_linearly(self.neighbours, self.position)
        has_peers = (self.statistics.peers[LEVELS, :, 0] >= 0).view(-1, self.targets, 1) & self.familiar
        regression = filled_linearly(self.regression.value, self.position).where(has_peers, neighbours)
        found = {"regression": regression, "neighbours": neighbours, "mean": torch.zeros_like(self.z)}
        if self.profiles:
            found["seasonal_regression"] = self._on_profile(self._anomaly, regression)
        return found | {f"profile{place}": profile.value for place, profile in enumerate(self.profiles)}

    @cached_property
    def autoregressions(self) -> dict[str, Tensor]:
        """That of the readings and, if there are seasons, that of their distances from the profile."""
        found = {"autoregression": self._smoothed(LEVELS, self.baselines["regression"])}
        if self.profiles:
            anomaly = self._smoothed(ANOMALIES, self._anomaly)
            found["seasonal_autoregression"] = self._on_profile(anomaly, found["autoregression"])
        return found

    @cached_property
    def autoregression(self) -> Tensor:
        """The mix of both: by their errors near a reading, and far from any by the variances of their series."""
        if not self.profiles:
            return self.autoregressions["autoregression"]
        noise = self.statistics.equations[:, 0, :, 0, -1].clamp(min=1e-9).reciprocal()
        errors = noise, self.statistics.covariance[:, 0, :, -1, -1]
        near, far = ((-SHARPNESS * x.log()).softmax(0)[ANOMALIES].view(-1, self.targets, 1) for x in errors)
        distance = NearestReadings.of(or_else(self.z, self.regression.value), self.position).distance
        plain, seasonal = self.autoregressions.values()
        return plain.lerp(seasonal, near.lerp(far, ((distance - 1) / BLIND).clamp(0, 1)) * self.familiar)

    @cached_property
    def regressors(self) -> tuple[Tensor, Tensor]:
        """All variables, as each of ``REGRESSIONS`` reads them."""
        if not self.profiles:
            return self.variables, self.variables
        profiles = self.profiles if self.z.shape == self.variables.shape else self.readings.profiles(self.variables)
        return self.variables, self.variables - profiles[-1].value

    def regressed(self, kind: int) -> Regression:
        """That of one of ``REGRESSIONS`` on the peers. An unfamiliar node has no peers, and is none."""
        statistics, peers = self.statistics, self.statistics.peers[kind]
        familiar, x = statistics.familiar, self.regressors[kind]
        peers = peers.where(familiar.repeat_interleave(self.targets)[:, None] & familiar[peers // x.shape[1]], -1)
        found = regressed(x.flatten(0, 1), peers, statistics.covariance[kind], self.fold, statistics.used_peers)
        return Regression(*(part.view(self.z.shape) for part in found))

    def guessed(self, kind: int, regression: Tensor) -> Tensor:
        """The ``regressors`` with their gaps interpolated. Deep inside a gap, a target is its ``regression``."""
        guess = filled_linearly(self.regressors[kind], self.position)
        depth = 1 / (1 + NEAR / self.nearest.since + NEAR / self.nearest.until)
        guess[:, : self.targets].lerp_(regression, depth * self.z.isnan())
        return guess

    def _smoothed(self, kind: int, regression: Tensor) -> Tensor:
        guess, is_target = self.guessed(kind, regression), torch.arange(self.variables.shape[1]) < self.targets
        missing = (self.variables.isnan() | ~self.familiar) & is_target[:, None]
        found = smoothed(guess, missing, self.statistics.peers[kind], self.statistics.equations[kind], self.fold)
        return found.where(self.familiar, guess)[:, : self.targets]

    @cached_property
    def _anomaly(self) -> Tensor:
        return filled_linearly(self.regressed(ANOMALIES).value, self.position)

    def _on_profile(self, anomaly: Tensor, otherwise: Tensor) -> Tensor:
        """A node without a profile of its own has nothing to add the anomaly to."""
        return (self.profiles[-1].value + anomaly).where(self.profiles[0].weight > 1e-3, otherwise)


def fitted(statistics: NodeStatistics, readings: Readings, multiplicative: Tensor) -> NodeStatistics:
    """``statistics`` with the scales, the peers and the regressions of ``readings``."""
    targets = statistics.targets
    familiar = ~readings.values[:, :targets].isnan().all(2).all(1)
    statistics = replace(statistics, scale=scale_of(readings.values, multiplicative), familiar=familiar)
    linear = LinearEstimates(readings, statistics)
    peers = torch.stack([find_peers(x, targets, statistics.used_peers) for x in linear.regressors])
    covariance = torch.stack(list(map(covariances, linear.regressors, peers)))
    linear.statistics, equations = replace(statistics, peers=peers, covariance=covariance), []
    for kind in REGRESSIONS:
        guess = linear.guessed(kind, filled_linearly(linear.regressed(kind).value, readings.position))
        equations.append(fit_equations(guess, ~linear.variables.isnan(), peers[kind], targets))
    return replace(linear.statistics, equations=torch.stack(equations))
