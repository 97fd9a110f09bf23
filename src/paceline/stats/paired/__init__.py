"""Statistics for base and head measured side by side, in pairs of processes."""
