"""Formats decisions that were made earlier."""
