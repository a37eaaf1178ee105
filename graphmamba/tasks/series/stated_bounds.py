from graphmamba.tasks.series.settings import StatedBounds

__all__ = ["StatedBounds"]
