"""The harmless edit: unused functions, which move the code around them and nothing else."""

import random

# Templates put two blank lines between top-level definitions, and nowhere else.
_BOUNDARY = "\n\n\n"


def add_unused_functions(source: str, suffix: str, rng: random.Random) -> str:
    """Insert a random number of functions into a `.py` or `.c` file, each before a definition."""
    write = {".py": _python_function, ".c": _c_function}[suffix]
    blocks = source.split(_BOUNDARY)
    for index in range(rng.randint(1, 20)):
        steps = [f"x = x * x + {rng.randrange(1, 10**6)}" for _ in range(rng.randint(1, 12))]
        blocks.insert(rng.randrange(1, len(blocks)), write(f"unused_{index}", steps))
    return _BOUNDARY.join(blocks)


def _python_function(name: str, steps: list[str]) -> str:
    return "\n    ".join([f"def {name}(x):", *steps, "return x"])


def _c_function(name: str, steps: list[str]) -> str:
    # Not static, or the compiler would drop it.
    body = "".join(f"    {step};\n" for step in steps)
    return f"unsigned {name}(unsigned x) {{\n{body}    return x;\n}}"
