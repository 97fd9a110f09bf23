"""Finds the lasting steps and slow drifts in a series of measurements."""
