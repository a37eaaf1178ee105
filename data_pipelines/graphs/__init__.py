"""Static graphs with labelled nodes."""
