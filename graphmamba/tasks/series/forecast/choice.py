"""Which kind of forecaster a config asks for, and how much history that one reads."""

from collections.abc import Mapping
from typing import Any

from data_pipelines.series.series import Series
from graphmamba.errors import SettingError
from graphmamba.tasks.series.forecast.boosting import BoostedForecaster
from graphmamba.tasks.series.forecast.metadata import ForecastMetadata
from graphmamba.tasks.series.forecast.model import Forecaster
from graphmamba.tasks.series.forecast.profile_model import HistoryForecaster, ProfileForecaster
from graphmamba.tasks.series.forecast.settings import ForecastSettings
from graphmamba.tasks.series.seasons import MIN_CYCLES, Season, find_seasons

SHORT_CYCLES, LONG_CYCLES = 10, 16
MIN_VARIATION = 1 / 3  # deviation over mean, from which a target that is never negative is read in logarithms


def kind_of(metadata: ForecastMetadata, settings: ForecastSettings, model: Mapping[str, Any]) -> type[Forecaster]:
    if model["name"] == "lightgbm":
        return BoostedForecaster
    suits = model["name"] == "graphmamba" and settings.serving == "window" and metadata.past_targets
    if settings.anchor == "profiles" and not suits:
        raise SettingError(
            "task.anchor=profiles needs model=graphmamba, task.serving=window, and a series whose past targets may "
            "be read. Use task.anchor=auto."
        )
    return ProfileForecaster if suits and settings.anchor in ("auto", "profiles") else Forecaster


def new_forecaster(metadata: ForecastMetadata, settings: ForecastSettings, model: Mapping[str, Any]) -> Forecaster:
    return kind_of(metadata, settings, model)(metadata, settings, model)


def season_lengths(series: Series, metadata: ForecastMetadata, settings: ForecastSettings) -> list[int]:
    """In steps, the shortest first. The references use them too, whatever the model is."""
    train_end = metadata.train_steps or 0
    if settings.seasons is None:
        return find_seasons(series, metadata.clock, train_end)
    if settings.seasons and not metadata.clock.even:
        raise SettingError("task.seasons counts steps, and this series' steps are uneven. Set dataset.step.")
    return [steps for steps in sorted(set(settings.seasons)) if MIN_CYCLES * steps <= train_end]


def with_history(
    metadata: ForecastMetadata, series: Series, settings: ForecastSettings, model: Mapping[str, Any]
) -> ForecastMetadata:
    """``metadata`` with the seasons and the transforms, if this kind of forecaster has them."""
    if not issubclass(kind_of(metadata, settings, model), HistoryForecaster):
        return metadata
    lengths = season_lengths(series, metadata, settings) if settings.calendar or settings.seasons else []
    seen = series.values[: metadata.train_steps, :, : metadata.num_targets]
    seasons = []
    for place, steps in enumerate(lengths):
        usual = LONG_CYCLES if steps == lengths[-1] else SHORT_CYCLES
        cycles = settings.cycles[min(place, len(settings.cycles) - 1)] if settings.cycles else _reach(model) or usual
        # A horizon that is longer than the season reaches into cycles that have not ended yet.
        seasons.append(Season(steps, min(cycles + (metadata.horizon - 1) // steps, -(-len(seen) // steps))))
    varied = [
        sum(x[target] for x in metadata.deviation) > MIN_VARIATION * sum(x[target] for x in metadata.mean) > 0
        for target in range(metadata.num_targets)
    ]
    multiplicative = [flag and not (seen[..., target] < 0).any() for target, flag in enumerate(varied)]
    return metadata.model_copy(update={"seasons": tuple(seasons), "multiplicative": multiplicative})


def _reach(model: Mapping[str, Any]) -> int | None:
    """How many cycles an update without memory can see. The running means get no more, or they would be a memory."""
    if model.get("history") == "single" or model.get("update") in ("mlp", "none"):
        return 1
    return model["d_conv"] if model.get("update") == "mamba_reset" else None
