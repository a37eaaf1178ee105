"""Files to validated tensors, splits and batches. Internal: users import from ``graphmamba.data``."""
