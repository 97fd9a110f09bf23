"""The built-in benchmarks of operators, kernels and models, with a folder for each framework.

This code runs in the worker, so it may use only Python 3.8, the standard library and the framework
being measured.
"""
