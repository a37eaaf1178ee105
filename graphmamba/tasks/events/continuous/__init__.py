"""What the tasks in continuous time share: they read a log event by event."""
