"""Tasks on logs of events, cut into snapshots or in continuous time. The two engines stay apart."""
