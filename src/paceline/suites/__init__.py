"""Built-in operator, kernel and model benchmarks, with one folder a framework.

This runs in the worker: Python 3.8, the standard library, and the framework being measured.
"""
