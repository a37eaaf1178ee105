"""Prediction of the next snapshot's links."""
