"""The command line: its overrides, sweeps, messages and exit codes."""
