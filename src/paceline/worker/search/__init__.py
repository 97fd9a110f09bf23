"""The part of `paceline hunt` that runs in the measured interpreter: recording and timing calls."""
