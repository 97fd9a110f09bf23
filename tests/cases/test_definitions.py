import pytest

from paceline.cases.definitions import Definitions
from paceline.model.cases import Case

FILES = {
    "bench_x.py": """
import paceline
from lib import add
from helpers import make

SIZE = 10

def inputs():
    return make(SIZE), open("table.csv")

@paceline.benchmark
def judged():
    '''Adds.'''
    data = inputs()
    return lambda: add(data)

@paceline.benchmark
def neighbour():
    return lambda: 1
""",
    "helpers.py": "def make(n): return [0] * n",
    "table.csv": "1,2",
    "unused.csv": "1,2",
}


@pytest.mark.parametrize(
    ("file", "old", "new", "edited"),
    [
        ("bench_x.py", "add(data)", "None", True),
        ("bench_x.py", "SIZE = 10", "SIZE = 1", True),
        ("bench_x.py", "SIZE = 10", "SIZE = 10\nimport lib; lib.FAST = True", True),
        ("bench_x.py", "from lib", "from stub", True),
        ("helpers.py", "* n", "* 1", True),
        ("table.csv", "1,2", "1", True),
        ("unused.csv", "1,2", "1", False),
        ("bench_x.py", "Adds.", "Sums.", False),
        ("bench_x.py", "data = inputs()", "data  =  inputs( )  # once", False),
        ("bench_x.py", "lambda: 1", "lambda: 2", False),
        ("bench_x.py", "import add", "import add, mul\nOTHER = 3", False),
    ],
)
def test_a_definition_is_what_the_benchmark_reaches(tmp_path, file, old, new, edited):
    def fingerprint(files):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        return Definitions(tmp_path).fingerprint(Case("bench_x.judged", file="bench_x.py"))

    assert (fingerprint(FILES) != fingerprint({file: FILES[file].replace(old, new)})) == edited


def test_a_built_in_case_keeps_the_digest_that_stores_have(tmp_path):
    case = Case("numpy.ops.add", recipe={"arguments": [1]})
    assert Definitions(tmp_path, counts={}).fingerprint(case) == "a672cdc6c8ea81c0ccc1"
