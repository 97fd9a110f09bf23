"""The commands that judge a change: compare, check, baseline, explain, doctor and report."""
