"""What the tasks on a series share."""
