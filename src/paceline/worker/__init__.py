"""Runs in the measured project's interpreter: Python 3.8 or later, standard library only."""
