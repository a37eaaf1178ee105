"""Labels that are classes, flags or quantities: their loss, scores, baselines and tables."""
