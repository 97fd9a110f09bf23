import random
import shutil
import statistics

import pandas
import polars
import pytest
from stores import fill, run_document, values, write_run

import paceline
from paceline.history import selection
from paceline.store import index


def test_the_index_follows_the_store_through_any_changes(repo, monkeypatch, tmp_path):
    monkeypatch.setattr(index, "_SEGMENT_NUMBERS", 60)
    monkeypatch.setattr(index, "_SMALL_SEGMENT", 30)
    monkeypatch.setattr(index, "_MAX_SMALL_SEGMENTS", 2)
    monkeypatch.setattr(selection, "_BATCH_ROWS", 7)
    draw, store, present = random.Random(1), tmp_path / "log", {}
    for number in range(0, 300, 5):
        for each in range(number, number + draw.choice([0, 1, 1, 5])):
            names = sorted(draw.sample("abcdefg", draw.randrange(5)))
            points = [
                {
                    "benchmark": name,
                    "metric": "m",
                    "samples": [draw.randrange(99) for _ in range(draw.randint(1, 6))],
                }
                for name in names
            ]
            present[write_run(store, run_document(each, points=points))] = points
        if present and draw.random() < 0.4:
            gone = draw.choice(list(present))
            gone.unlink()
            del present[gone]
        keywords = draw.sample("abcdefg", draw.randrange(3))
        found = paceline.query(store, path=repo.root, keywords=keywords)
        assert list(zip(found["benchmark"], found["value"], strict=True)) == [
            (point["benchmark"], statistics.median(point["samples"]))
            for points in present.values()
            for point in points
            if not keywords or point["benchmark"] in keywords
        ]


def test_it_is_only_a_cache(repo, tmp_path):
    fill(repo.root / ".paceline/store", 5)
    rows = repo.export()
    assert values(rows) == list(range(5))
    for pattern in ("catalog", "?" * 16):
        [file] = tmp_path.glob(f"cache/indexes/*/{pattern}")
        file.write_bytes(file.read_bytes()[:-4])
        assert repo.export() == rows
    shutil.rmtree(tmp_path / "cache")
    assert repo.export() == rows
    assert repo.export(env={"PACELINE_CACHE": "/dev/null/cache"}) == rows


@pytest.mark.parametrize("count", [0, 3])
def test_a_query_goes_straight_into_pandas_and_polars(repo, count):
    rows = [
        {"value": 1, "params": {"n": 1}, "date": "2024-01-01"},
        {"value": 2, "params": {"dtype": ["a"]}, "commit": "abcdef12", "date": "2024-01-02"},
        {"value": 3, "date": "2024-01-03"},
    ]
    if count:
        repo.load([*rows, {"reason": "crashed"}])
    found = paceline.query(path=repo.root)
    ours, theirs = pandas.DataFrame(found), polars.DataFrame(found)
    assert list(ours["value"]) == theirs["value"].to_list() == [1, 2, 3][:count]
    assert list(ours["date"].dt.day) == theirs["date"].dt.day().to_list() == [1, 2, 3][:count]
    if count:
        assert theirs["commit"].to_list() == [None, "abcdef12", None]
        assert theirs["params"].str.json_path_match("$.n").to_list() == ["1", None, None]
        assert list(ours["case"]) == ["net[n=1]", "net[dtype=(a)]", "net"]


def test_a_retracted_run_leaves_the_history_until_that_is_undone(repo):
    paths = fill(repo.root / ".paceline/store", 3)
    exported, bad = repo.plain("export").out, paths[1].name[:8]
    assert "now retracted" in repo.plain("store", "retract", bad, "--note", "a fan failed").out
    assert "already retracted" in repo.plain("store", "retract", bad).out
    assert repo.paceline("import", "-", feed=exported).report["runs"] == 0
    assert values(repo.export()) == [0, 2] and paths[1].exists()
    assert "[retracted: a fan failed]" in repo.plain("store", "list").out
    repo.plain("store", "copy", ".paceline/store", "copy")
    assert values(repo.export("--store", "copy")) == [0, 2]
    repo.plain("store", "retract", bad, "--undo")
    assert values(repo.export()) == [0, 1, 2]
    assert "store list" in repo.plain("store", "retract", "ffffffff").only_line()
    assert "no store at" in repo.plain("store", "copy", "typo", "copy").only_line()
