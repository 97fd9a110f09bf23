"""Finds the benchmark cases of a project, and selects those that are to be measured."""
