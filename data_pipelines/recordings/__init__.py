"""Many recordings, each a series on a graph of its own, with one label.

``series_table`` and ``edges_table`` (for ``user_files``), ``pyg``, ``generated`` and ``benchmarks`` each give a list of
``recording``s. ``labelled`` divides it by ``splits``, and packs it as a ``collection`` by the ``scale`` of training.
"""
