"""``model=lightgbm``: gradient-boosted trees on the inputs of the default forecaster."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from graphmamba.errors import SettingError
from graphmamba.nn.graph import Graph
from graphmamba.nn.mamba import State
from graphmamba.ops.propagate import propagate
from graphmamba.tasks.series.forecast.features import Features
from graphmamba.tasks.series.forecast.local_scale import present_mean
from graphmamba.tasks.series.forecast.profile_model import HistoryForecaster
from graphmamba.tasks.series.forecast.windows import Batch
from graphmamba.validation import Settings, parse

MAX_CATEGORIES = 2000  # nodes that the trees tell apart by name


class BoostingSettings(Settings):
    name: str
    num_leaves: list[PositiveInt] = Field(min_length=1)
    learning_rate: PositiveFloat
    max_trees: PositiveInt
    patience: PositiveInt
    min_data_in_leaf: PositiveInt
    feature_fraction: float = Field(gt=0, le=1)
    max_rows: PositiveInt


def _lightgbm() -> Any:
    try:
        import lightgbm
    except ModuleNotFoundError as error:
        raise SettingError("model=lightgbm needs LightGBM: pip install lightgbm") from error
    return lightgbm


class BoostedForecaster(HistoryForecaster):
    """One LightGBM model (Ke et al., 2017) for all nodes, targets and steps ahead, with a row for each of them.

    Trees add numbers badly, so they learn the error of a linear blend of the latest reading, the seasons' medians and
    their gaps. Rows are weighted so that the loss is that of the readings in their own units.

    Attributes:
        blend: ``[horizon, terms]``.
        trees: LightGBM's own text form of the model, as bytes.
    """

    blend: Tensor
    trees: Tensor

    def _build(self, model: Mapping[str, Any]) -> None:
        super()._build(model)
        self.boosting: BoostingSettings = parse(BoostingSettings, dict(model), "model")
        if not self.metadata.past_targets:
            raise SettingError("model=lightgbm reads the targets' past, which this series hides. Use model=ridge.")
        _lightgbm()
        self.register_buffer("blend", torch.zeros(0))
        self.register_buffer("trees", torch.zeros(0, dtype=torch.uint8))
        self._booster: Any = None

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *arguments: Any) -> None:
        for name in ("blend", "trees"):  # their sizes are known only once they are fitted
            setattr(self, name, torch.empty_like(state_dict.get(prefix + name, self.get_buffer(name))))
        self._booster = None
        super()._load_from_state_dict(state_dict, prefix, *arguments)

    def forward(self, batch: Batch, state: State | None = None) -> tuple[Tensor, State]:
        assert batch.history is not None
        if self._booster is None:
            self._booster = _lightgbm().Booster(model_str=self.trees.cpu().numpy().tobytes().decode())
        features = self._features(batch)
        terms, columns = self._rows(batch, features)
        start, table = self._table(terms, columns)
        change = self._booster.predict(table, num_threads=torch.get_num_threads())
        z = (start + torch.from_numpy(change).to(start)).view(*batch.history.ahead.shape, *features.last.shape[2:])
        return self._output(features, z, z.new_zeros(2, *z.shape)), {}

    @torch.no_grad()
    def fit_closed_forms(self, batches: Callable[[str], Iterable[Batch]]) -> None:
        """Tries each number of leaves, stops each on the validation period, and keeps the best."""
        lightgbm, options = _lightgbm(), self.boosting
        train, val = (self._examples(batches(part)) for part in ("train", "val"))
        self._fit_blend(*train)
        datasets: list[Any] = []
        for terms, columns, z, weights in (train, val):
            start, table = self._table(terms, columns)
            named = [1] if 1 < len(self.trained) <= MAX_CATEGORIES else []
            labels, reference = (z - start).numpy(), datasets[0] if datasets else None
            datasets.append(lightgbm.Dataset(table, labels, reference, weights.numpy(), categorical_feature=named))
        settings = {
            "objective": {"mae": "l1", "mse": "l2"}[self.loss],
            "seed": int(torch.randint(1 << 30, ())),
            "num_threads": torch.get_num_threads(),
            "max_bin": 63,
            "force_col_wise": True,
            "deterministic": True,
            "verbose": -1,
        } | options.model_dump(include={"learning_rate", "min_data_in_leaf", "feature_fraction"})
        tried = [
            lightgbm.train(
                settings | {"num_leaves": leaves},
                datasets[0],
                options.max_trees,
                datasets[1:],
                callbacks=[lightgbm.early_stopping(options.patience, verbose=False)],
            )
            for leaves in options.num_leaves
        ]
        best = min(tried, key=lambda booster: booster.best_score["valid_0"][settings["objective"]])
        self.trees, self._booster = (
            torch.frombuffer(bytearray(best.model_to_string().encode()), dtype=torch.uint8),
            None,
        )

    def _examples(self, batches: Iterable[Batch]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The terms, the columns, the scaled target and its weight, of each row whose target is present."""
        parts = []
        for batch in batches:
            features = self._features(batch)
            z = features.scale.scaled(batch.targets[:, :, 0].transpose(1, 2))
            for season in features.seasons[:1]:  # a peak that recurs counts at its height, as it does among the terms
                z = z + season.usual - season.median[:, :, 0]
            # The slope at a first guess and not at the target, which would favour high readings.
            guess = features.seasons[-1].median[:, :, 0] if features.seasons else features.last
            slope = features.scale.restored((guess + features.last).expand_as(z) / 2 if features.seasons else guess)[1]
            weights = (slope / self.unit).expand_as(z).flatten().float() ** (1 + (self.loss == "mse"))
            parts.append([x[z.isfinite().flatten()] for x in (*self._rows(batch, features), z.flatten(), weights)])
        terms, columns, z, weights = map(torch.cat, zip(*parts, strict=True))
        return terms, columns, z, weights / weights.mean()

    def _fit_blend(self, terms: Tensor, columns: Tensor, z: Tensor, weights: Tensor) -> None:
        """Weighted least squares for each step ahead."""
        blends = []
        for step in range(self.metadata.horizon):
            rows = columns[:, 0] == step
            x, weighted = terms[rows].double(), (terms[rows] * weights[rows, None]).double().T
            blends.append(torch.linalg.solve(weighted @ x + torch.eye(x.shape[1]), weighted @ z[rows].double()))
        self.blend = torch.stack(blends).float()

    def _table(self, terms: Tensor, columns: Tensor) -> tuple[Tensor, np.ndarray]:
        start = (terms * self.blend[columns[:, 0].long()]).sum(1, keepdim=True)
        return start[:, 0], torch.cat([columns, start, terms - start], 1).cpu().numpy()

    def _rows(self, batch: Batch, features: Features) -> tuple[Tensor, Tensor]:
        """The blend's terms and the trees' columns, both ``[rows, ·]``. The step ahead and the node come first."""
        assert batch.history is not None
        ahead, last = batch.history.ahead, features.last
        shape = (*ahead.shape, *last.shape[2:])
        timed, known = self._timed(batch)
        nodes, targets = (torch.arange(size, device=last.device) for size in shape[2:])
        columns = [ahead[:, :, None, None], nodes[:, None].where(self.trained[:, None], -1), targets, *timed]

        # Of the look-back: every step of the readings' own change and residuals, and a few of all else.
        residuals = [season.residual.nan_to_num(0) for season in features.seasons]
        columns += [step for x in (features.recent[1], *residuals) for step in x.split(1, 1)]
        near = [self._of_neighbours(batch, x) for x in (*features.recent[:2], *residuals)]
        columns += [part for x in (*features.recent, *near) for part in (x[:, -1:], x.mean(1, keepdim=True))]
        for x in self._beside(batch):
            latest = x.expand(len(ahead), len(nodes), self.steps, -1)[:, None, :, -1]
            columns += [*latest.split(1, 3)] if latest.shape[3] else []

        terms = [last]
        for season, changes in zip(features.seasons, known, strict=True):
            absent = torch.where(season.present > 0, 0, torch.nan)
            weights = (season.alike + 0.05) * season.present  # days that are alike count more
            means = [
                (x * weights).sum(2) / weights.sum(2).clamp(min=1e-6) for x in (*season.values, *season.gaps, *changes)
            ]
            terms += [season.usual, *means]
            columns += [*means, *(season.values[0] + absent).unbind(2), *(x[:, :, -1] for x in season.gaps)]
            columns += [present_mean(season.values[0].abs() + absent, 2)[:, :, 0], season.step_cues[3][:, :, -1]]
            columns += [x.mean(1, keepdim=True) for x in season.cycle_cues[3:5]]
        first, second = (torch.stack([x.expand(shape).float() for x in each]) for each in (terms, columns))
        return first.flatten(1).T, second.flatten(1).T

    def _of_neighbours(self, batch: Batch, x: Tensor) -> Tensor:
        """The mean of ``[batch, steps, nodes, targets]`` over each node and its neighbours at the latest step."""
        edges, rows = self._edges(batch), x.transpose(1, 2).flatten(0, 1)
        graph = edges.at_each_step(len(rows), self.steps)[-1]
        assert isinstance(graph, Graph)
        means = propagate(graph.matrix("mean"), rows.flatten(1).contiguous(), "auto")
        return means.view(len(x), -1, *rows.shape[1:]).transpose(1, 2)
