"""Runs a measuring task on this machine or on the nodes of a Ray cluster."""
