"""Tasks on logs of events. Two engines read a log: ``snapshots`` a period at a time, ``continuous`` event by event.

Neither imports the other. The modules here are what both use, and what their tasks share.
"""
