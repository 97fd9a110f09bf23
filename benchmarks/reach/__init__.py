"""Measures how well Paceline judges real changes: `python -m benchmarks.reach --help`."""
