"""Files, locks, child processes and ssh connections."""
