"""Profiles both sides of a slowdown, and works out its causes from their differences."""
