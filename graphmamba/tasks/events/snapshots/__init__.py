"""What the tasks on nodes that come and go share: they read time as snapshots."""
