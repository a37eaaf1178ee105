"""Filling the gaps of a series, and finding the readings that are likely wrong."""
