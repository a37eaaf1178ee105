"""The recipe of the shipped weights. It reads no real series.

``networks`` generates a network from random ``processes`` and ``seasons``, ``sensors`` makes readings of it,
``lessons`` hides some of those, and ``training`` learns to estimate them. For the ``detector`` of wrong readings,
``incidents`` adds faults to such networks.
"""
