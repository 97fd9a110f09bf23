"""Prepares a side for measuring: its build, its environment and the cache of both."""
