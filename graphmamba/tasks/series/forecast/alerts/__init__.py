"""Alerts on a forecaster's readings. They only report: no reading and no forecast changes.

``scanner`` gives the odds that a reading is wrong, ``thresholds`` turns a rate of false alarms into limits on those,
and ``monitor`` raises the alerts, for a stream and for a file alike.
"""
