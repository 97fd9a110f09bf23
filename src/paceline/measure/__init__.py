"""Measures cases: in pairs of worker processes for a comparison, or one side alone for a run."""
