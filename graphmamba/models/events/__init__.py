"""Models of nodes that come and go."""
