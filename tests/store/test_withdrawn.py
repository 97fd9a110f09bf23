"""Retracted and replaced runs are gone for every reader, and importing does not bring them back."""

import pytest
from stores import run_document, write_run

import paceline
from paceline.model.progress import Progress
from paceline.record.import_files import import_files
from paceline.record.store_commands import list_runs, retract
from paceline.record.stores import open_store
from paceline.store.by_commit import RunsByCommit

COMMIT = "1f" * 20
TABLE = "name,score,better\na,1.5,lower\nb,2.5,lower\n"


class Warnings(Progress):
    def __init__(self):
        self.messages = []

    def warn(self, text):
        self.messages.append(text)


def load(repo, table, **options):
    repo.write({"rows.csv": table})
    return import_files([str(repo.root / "rows.csv")], path=repo.root, **options)


def stored_values(repo):
    return sorted(paceline.query(path=repo.root)["value"])


@pytest.fixture(params=[None, COMMIT])
def commit(request, repo):
    """That of an import of TABLE, which has been retracted."""
    load(repo, TABLE, commit=request.param)
    [run] = list_runs(path=repo.root)
    retract(run.id, path=repo.root)
    return request.param


@pytest.mark.parametrize("table", [TABLE, "name,score,better\nb,2.5,lower\n"])
def test_retracted_rows_with_no_run_id_stay_out(repo, commit, table):
    warnings = Warnings()
    assert load(repo, table, commit=commit, progress=warnings).runs == 0
    assert stored_values(repo) == []
    assert "left out the rows of 1 retracted run" in warnings.messages[-1]


@pytest.mark.parametrize(
    ("table", "options", "expected"),
    [
        (TABLE.replace("2.5", "3.5"), {}, [1.5, 3.5]),
        (TABLE.replace("lower", "higher"), {}, [1.5, 2.5]),
        (TABLE, {"testbed": "other"}, [1.5, 2.5]),
    ],
)
def test_a_corrected_import_is_taken_whole(repo, commit, table, options, expected):
    load(repo, table, commit=commit, **options)
    assert stored_values(repo) == expected


@pytest.mark.parametrize("named", [True, False])
def test_the_index_and_the_runs_of_a_commit_agree_on_an_original(repo, named):
    store = repo.root / ".paceline/store"
    path = write_run(store, run_document(1, COMMIT, source="run"))
    original = path.name[:32]
    if not named:
        path.rename(store / "runs/mine.json.gz")
    write_run(store, run_document(2, COMMIT, source="import", original=original))
    write_run(store, run_document(3, COMMIT, source="import", original=original, testbed="other"))

    def by_commit():
        store = open_store(repo.root, None, None).store
        return sorted(
            each.run.points[0].value for each in RunsByCommit(store, store.list()).at([COMMIT])
        )

    assert by_commit() == stored_values(repo) == [1, 3]
    retract(original, path=repo.root)
    assert by_commit() == stored_values(repo) == [3]
