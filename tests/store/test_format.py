import gzip
import json
import random
import shutil
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from stores import fill, run_document, values, write_run

from paceline.model.runs import Point, Run
from paceline.store import files

DATA = Path(__file__).parents[1] / "data"
DOCS = Path(__file__).parents[2] / "docs"
HARNESS = r"""
#include <stdio.h>
int main(int argc, char **argv) {
    FILE *file = fopen(argv[1], "w");
    fprintf(file, "{\"format\": 1, \"measured\": \"2024-03-01T12:00:00+01:00\", \"testbed\": \"c\","
        "\"points\": [{\"benchmark\": \"gemm\", \"params\": {\"n\": %d}, \"metric\": \"time\","
        "\"unit\": \"s\", \"samples\": [%g, %g, %d]}]}", 64, 1e-5, 2e-5, 1);
    return fclose(file);
}
"""


@pytest.mark.parametrize("store", sorted(DATA.glob("store-*/")), ids=lambda path: path.name)
def test_a_frozen_store_opens_whole(repo, store):
    """Never edit these stores. A new format gets a new one."""
    for name, flags in (("points", ()), ("failures", ("--failures",))):
        expected = [
            json.loads(line) for line in (store / f"{name}.jsonl").read_bytes().splitlines()
        ]
        rows = repo.export("--store", store, "--dirty", *flags)
        assert len(rows) == len(expected) > 0
        assert [
            {key: row[key] for key in old} for row, old in zip(rows, expected, strict=True)
        ] == expected
    assert repo.paceline("store", "verify", "--store", store).report["skipped"] == []


def test_the_published_schema_is_current_and_fits_what_is_written(repo):
    schema = json.loads((DOCS / "store.schema.json").read_text())
    assert schema == json.loads(repo.plain("store", "schema").out)
    documents = [
        json.loads(files.decompress_document(path.read_bytes()))
        for path in DATA.glob("store-1/*/**/*.json*")
    ]
    example = (DOCS / "reference/store-format.md").read_text().split("```json")[1].split("```")[0]
    assert len(documents) > 5 and files.parse(example.encode(), Run).points
    for document in [*documents, json.loads(example)]:
        jsonschema.validate(document, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(
            run_document(1, points=[{"benchmark": "net", "metric": "loss"}]), schema
        )


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_c_program_can_write_a_run(repo, tmp_path):
    subprocess.run(
        ["cc", "-xc", "-", "-o", tmp_path / "harness"], input=HARNESS.encode(), check=True
    )
    (repo.root / "log/runs").mkdir(parents=True)
    subprocess.run([tmp_path / "harness", repo.root / "log/runs/any name.json"], check=True)
    [row] = repo.export("--store", "log")
    assert (row["value"], row["params"], row["date"]) == (2e-5, {"n": 64}, "2024-03-01T11:00:00Z")
    assert repo.paceline("import", "log/runs/any name.json", "--store", "log").report["runs"] == 0
    assert repo.paceline("import", "log/runs/any name.json").report["runs"] == 1
    assert repo.export() == [row]


def test_damaged_and_newer_files_are_named_skipped_and_left(repo):
    store = repo.root / ".paceline/store"
    good, cut, edited = fill(store, 3)
    assert values(repo.export()) == [0, 1, 2]
    cut.write_bytes(cut.read_bytes()[:-9])
    edited.write_bytes(gzip.compress(json.dumps(run_document(9)).encode()))
    newer = write_run(store, {"format": 2, "points": "anything"})
    deep = write_run(
        store,
        run_document(
            5,
            points=[
                {
                    "benchmark": "b",
                    "metric": "m",
                    "samples": [1],
                    "params": json.loads('{"a":' * 99 + "1" + "}" * 99),
                }
            ],
        ),
    )
    strays = {
        "empty.json": b"",
        "nested.json": b'{"x":' + b"[" * 10**5,
        "list.json": b"[]",
        "latin.json": b'{"testbed":"\xe9"}',
    }
    for name, content in strays.items():
        (store / "runs" / name).write_bytes(content)
    (store / "runs/README.md").write_text("not a run")
    write_run(store, run_document(4, a_later_field={"is": "passed over"}))
    before = sorted(store.rglob("*"))
    bad = [cut.name, edited.name, newer.name, deep.name, *strays]
    for _ in range(2):  # the index remembers them
        run = repo.plain("export")
        assert run.code == 0 and len(run.out.splitlines()) == 2
        assert len(run.err.splitlines()) == len(bad) and all(name in run.err for name in bad)
    assert "upgrade Paceline" in run.err and good.name not in run.err
    verified = repo.paceline("store", "verify")
    assert verified.code == 2 and len(verified.report["skipped"]) == len(bad)
    assert repo.plain("store", "copy", store, "copy").code == 2
    assert repo.plain("store", "verify", "--store", "copy").code == 0
    assert (repo.root / "copy" / newer.relative_to(store)).read_bytes() == newer.read_bytes()
    assert sorted(store.rglob("*")) == before


def test_a_file_that_unpacks_without_end_is_refused(monkeypatch):
    monkeypatch.setattr(files, "MAX_JSON_BYTES", 1000)
    with pytest.raises(files.BadFileError, match="unpacks to more"):
        files.unpack("runs/bomb.json.gz", gzip.compress(b" " * 10**6), Run)


@given(st.data())
def test_a_changed_byte_is_never_read_as_another_run(data):
    packed = files.pack(
        Run(1, datetime(2024, 1, 1, tzinfo=UTC), "box", points=(Point("b", "m", (1.5,)),))
    )
    content = bytearray(
        data.draw(st.sampled_from([packed.content, gzip.decompress(packed.content)]))
    )
    content[data.draw(st.integers(0, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    try:
        identity, run = files.unpack(packed.name, bytes(content), Run)
    except files.BadFileError:
        return
    assert (identity, run.points[0].samples) == (packed.id, (1.5,))


def test_a_measured_point_takes_under_forty_bytes():
    draw, points = random.Random(0), []
    for number in range(1000):
        level = 10 ** draw.uniform(-6, -1)
        samples = tuple(float(f"{level * draw.lognormvariate(0, 0.05):.5g}") for _ in range(5))
        definition = f"{random.Random(number // 4).getrandbits(32):08x}"
        points.append(
            Point(
                f"bench_ops.operator_{number // 4}",
                "time",
                samples,
                {"n": 4 ** (number % 4)},
                "s",
                "lower",
                "operator",
                "",
                definition,
                pace=draw.randrange(400, 900) / 1e7,
            )
        )
    assert len(files.pack(Run(1, datetime.now(UTC), "box", points=tuple(points))).content) < 40_000
