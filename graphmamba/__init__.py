"""Mamba graph neural networks."""
