"""Forecasting on a graph."""
