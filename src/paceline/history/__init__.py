"""Analyses stored results over time: their order, their series, and the alerts that they raise."""
