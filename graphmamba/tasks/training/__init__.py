"""What the training of all tasks shares."""
