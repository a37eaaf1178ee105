"""``task=recording``: one label for a whole series on a graph."""
