"""Records a real test file in a process of its own, and runs the programs that come of it."""

import json
import textwrap

import msgspec
import pytest
from frameworks import inside

from paceline.search.corpus import Corpus, Recorded
from paceline.search.programs import write_program

LIBRARY = '''
def scale(items, factor=2, mode="floor"):
    """Multiply.

    Parameters
    ----------
    mode : {'floor', 'ceiling'}

    >>> scale([1, 2, 3], factor=3)
    [3, 6, 9]
    """
    return [item * factor for item in items]

def apply(function, value):
    return function(value)

def steps(count):
    yield from range(count)

def first(lines):
    return next(lines)

def load(name):
    return open(name).read()

def set_precision(digits):
    pass

class Bag:
    def __init__(self):
        self.items = []
    def add(self, item):
        self.items.append(item)
    def total(self):
        return sum(self.items)
    def __getitem__(self, index):
        return self.items[index]
'''
TESTS = """
import pytest, shop

@pytest.fixture
def bag():
    bag = shop.Bag()
    for item in (4, 5, 6):
        bag.add(item)
    return bag

def test_total(bag):
    assert bag.total() == 15 and bag[1] == 5

@pytest.mark.parametrize("offset", [7])
def test_apply(offset):
    assert shop.apply(lambda x: x + offset, 1) == 8

class TestLazy:
    def test_steps(self):
        assert list(shop.steps(3)) == [0, 1, 2]

def test_what_cannot_be_written_down():
    lines = (word.upper() for word in ["a", "b"])
    assert shop.first(lines) == "A"

def test_files_and_settings(tmp_path):
    (tmp_path / "saved").write_text("text")
    shop.load(str(tmp_path / "saved"))
    shop.set_precision(3)
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    (folder / "shop.py").write_text(LIBRARY)
    (folder / "test_shop.py").write_text(TESTS)
    replies = inside(
        "numpy",
        f"""
        import json, sys
        sys.path.insert(0, {str(folder)!r})
        from paceline.worker.search.session import SearchSession
        session = SearchSession(None)
        names = session.survey(["shop"], [])["documented"]
        print(json.dumps([session.examples(names), session.tests({str(folder / "test_shop.py")!r}, 60, [])]))
        """,
    )
    corpus = Corpus()
    for reply in replies:
        corpus.add(msgspec.convert(reply, Recorded))
    return folder, corpus


def test_each_recorded_call_gives_its_result_again_without_the_test(recorded):
    folder, corpus = recorded
    sources = {
        name: write_program(next(iter(seeds))).source for name, seeds in corpus.seeds.items()
    }
    code = f"""
        import json, sys
        sys.path.insert(0, {str(folder)!r})
        results = {{}}
        for name, source in json.loads({json.dumps(sources)!r}).items():
            exec(source, scope := {{}})
            results[name] = scope["set_up"]()()
        print(json.dumps(results, default=lambda value: type(value).__name__))
    """
    assert inside("numpy", textwrap.dedent(code)) == {
        "shop.scale": [3, 6, 9],
        "shop.apply": 8,
        "shop.steps": [0, 1, 2],
        "shop.first": "A",
        "shop.Bag": "Bag",
        "shop.Bag.add": None,
        "shop.Bag.total": 15,
        "shop.Bag.__getitem__": 5,
    }


def test_documented_values_of_a_keyword_are_learnt(recorded):
    assert [node.text for node in recorded[1].parameters("shop.scale")["mode"]] == ["'ceiling'"]
