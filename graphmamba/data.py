"""Series for ``graphmamba.fit`` and ``predict``, and the error that bad data raises."""

from data_pipelines.errors import DataError
from data_pipelines.series.signals import from_signal

__all__ = ["DataError", "from_signal"]
