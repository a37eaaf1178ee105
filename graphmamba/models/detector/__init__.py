"""The network that tells a wrong sensor from a change of the whole area. It is pretrained, and serves any forecaster.

``neighbours`` picks the series that each is compared with, ``evidence`` makes the comparisons, and ``network`` scans
them. A *row* is one variable of one node.
"""
