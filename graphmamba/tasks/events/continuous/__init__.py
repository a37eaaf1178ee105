"""The engine that reads a log event by event."""
