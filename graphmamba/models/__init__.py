"""Whole networks: GraphMamba and its baselines."""
