"""Benchmarks and studies. Each is run as ``python -m experiments.<name>`` from the checkout."""
