"""Logs of events between nodes that come and go."""
