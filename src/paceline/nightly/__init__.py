"""The nightly job and its stages: measure, detect, bisect, explain, notify and publish."""
