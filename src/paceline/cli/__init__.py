"""The command line, with a module for each group of commands in `paceline --help`.

A command parses its flags, calls one use case, and prints the result. It imports the use case only
when it runs, which keeps `--help` quick. Its docstring is its help page.
"""
