"""Stores written by the documented format alone, as another program would."""

import gzip
import hashlib
import json


def run_document(number, commit=None, **fields):
    return {
        "format": 1,
        "measured": f"2024-01-01T00:00:00.{number:06d}Z",
        "testbed": "box",
        **({"commit": {"hash": commit}} if commit else {}),
        "points": [{"benchmark": "net", "metric": "loss", "samples": [number]}],
        **fields,
    }


def write_run(store, document):
    text = json.dumps(document).encode()
    identity = hashlib.sha256(text).hexdigest()[:32]
    commit = document.get("commit", {}).get("hash", "none")
    path = store / "runs" / identity[:2] / f"{identity}-{commit}.json.gz"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(text))
    return path


def fill(store, count):
    return [write_run(store, run_document(n, f"{n:040x}")) for n in range(count)]


def values(rows):
    return sorted(row["value"] for row in rows)
