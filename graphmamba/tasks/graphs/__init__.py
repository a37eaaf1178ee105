"""What the tasks on one static graph share."""
