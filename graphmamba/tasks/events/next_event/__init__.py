"""Prediction of who interacts next, event by event."""
