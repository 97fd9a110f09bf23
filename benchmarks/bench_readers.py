"""Benchmarks of importing a JSON document, a console log and a plain table, each recognised by its
content.
"""

import json

import paceline
from paceline.formats.reading import read_results

_ROWS = [(f"Op{n // 5}", 1000 + 37 * n) for n in range(200)]


def _google() -> str:
    usual = {"run_type": "iteration", "iterations": 1000, "time_unit": "ns"}
    rows = [{"name": f"BM_{name}/64", "real_time": t, "cpu_time": t, **usual} for name, t in _ROWS]
    return json.dumps({"context": {"num_cpus": 4}, "benchmarks": rows}, indent=2)


def _go() -> str:
    rows = "".join(f"Benchmark{name}-8\t1000\t{t} ns/op\t64 B/op\n" for name, t in _ROWS)
    return f"goos: linux\npkg: example.org/ops\n{rows}PASS\n"


def _table() -> str:
    return "name,time (us)\n" + "".join(f"{name},{t}\n" for name, t in _ROWS)


_TEXTS = {"google-benchmark": _google, "go": _go, "table": _table}


@paceline.benchmark(params={"format": list(_TEXTS)}, items=len(_ROWS), memory=False)
def read(format: str) -> object:
    content = _TEXTS[format]().encode()
    assert read_results(content).format == format
    return lambda: read_results(content)
