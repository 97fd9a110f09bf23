"""Access to the machine: files, the cache, locks, child processes, secrets and ssh connections."""
