"""Labels that change: of nodes over snapshots, and of single events."""
