"""The frozen types that the other packages exchange, with units, errors and rules for names."""
