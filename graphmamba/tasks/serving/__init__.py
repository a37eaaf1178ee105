"""What the saved models of all tasks share: predictors, streams, tables and pictures."""
