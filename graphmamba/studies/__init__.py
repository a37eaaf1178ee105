"""A study: a grid of runs, a rule that judges them, and its report."""
