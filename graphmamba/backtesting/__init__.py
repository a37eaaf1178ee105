"""Forecasts from many origins, beside what then happened."""
