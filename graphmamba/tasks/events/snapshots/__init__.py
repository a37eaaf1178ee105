"""The engine that reads a log, or a series, a snapshot at a time."""
