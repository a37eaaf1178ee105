"""Former names, until their importers have moved."""

from data_pipelines.series.period import not_yet_open, period_length, steps_per_day_and_week, with_hours  # noqa: F401
from data_pipelines.series.steps import future_times, grid_steps, step_ends  # noqa: F401
