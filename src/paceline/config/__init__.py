"""Reads and checks a project's settings."""
