"""Labels that change, of the nodes of a series. The engine of snapshots reads its steps."""
