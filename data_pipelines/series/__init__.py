"""Readings on nodes over time. ``user_files`` makes a ``series`` of a table in four steps.

1. ``layouts`` brings it to a wide or a long table, and finds the columns of its times and nodes.
2. Those and its numbers are read into ``rows``.
3. ``grid`` gives each row a step of a ``period``, with the help of ``snapping``, ``steps`` and ``service_calendar``.
4. ``cells`` combines the rows of each step and node, and leaves out the sums of ``partial_steps``.

``user_edges``, ``covariates`` and ``places`` read the tables beside it. In a stream, each ``snapshot`` joins the
``recent`` rows, which pass the last two steps anew.
"""
