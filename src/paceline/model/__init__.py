"""Frozen types for the words that Paceline uses, with units and errors."""
