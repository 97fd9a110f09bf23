"""Pure functions on numbers: from slices to a pair, and from pairs to a verdict."""
