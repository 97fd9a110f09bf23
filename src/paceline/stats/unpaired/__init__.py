"""Statistics for measurements that were taken at different times, so that no noise cancels.

Each module answers one question:

- threshold.py: is a difference large enough to matter?
- stored_runs.py: does a new run differ from the stored runs before it? (`check`)
- separate_runs.py: do two sets of processes differ, with no history? (`compare --files`)
- z_score.py: is a mean too far above that of a mean/sigma baseline file?
"""
