"""Finds the lasting steps and slow drifts in a series of measurements. Start at detector.py."""
