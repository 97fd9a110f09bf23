"""Reads and writes other programs' files. `reading.read_results` is the entry point."""
