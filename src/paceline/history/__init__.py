"""What stored runs say over time: their order, their series, and baselines."""
