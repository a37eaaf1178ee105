from graphmamba.tasks.series.doubts import seen_test_period

__all__ = ["seen_test_period"]
