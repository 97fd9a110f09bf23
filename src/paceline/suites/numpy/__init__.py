"""NumPy: ufuncs and routines, and BLAS through SciPy."""
