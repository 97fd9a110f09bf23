"""Statistics as pure functions on numbers: paired and unpaired comparisons, and change points."""
