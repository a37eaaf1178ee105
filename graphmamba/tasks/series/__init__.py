"""One shell for forecasts, gaps and labels on a series: table → tensors → named features → table.

For training, ``datasets`` reads the tables, ``training`` splits the steps, ``edges`` and ``seasons`` find what
the tables do not state, and ``metadata`` describes it all for the saved ``model``. For serving, ``reader`` reads new
tables by that description. ``columns`` names a network's channels, and ``tables`` and ``plots`` write its results.
"""
