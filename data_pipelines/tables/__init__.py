"""Reads and writes users' tables, whatever their columns mean.

``reading`` opens each file by its kind (``delimited``, ``workbooks``, ``frames``) as a ``table``, and ``joining`` makes
one of several. ``kinds`` tells what a column holds. ``names``, ``numbers`` and ``times`` read it, the last two by
each file's own spelling. ``times`` draws on ``time_columns``, ``dates`` and ``time_zones``.
"""
