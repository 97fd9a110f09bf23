"""The tests of a file that use the `benchmark` fixture. Each run of one is a pytest session."""

from __future__ import annotations

import collections
import contextlib
import importlib.util
import io
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from paceline.worker import protocol, pytest_names, seeds
from paceline.worker.definition import skip
from paceline.worker.instance import FirstCall
from paceline.worker.loops import SelfTimed
from paceline.worker.params import case_name
from paceline.worker.pytest_suites import fixture
from paceline.worker.roots import TEST_FOLDERS
from paceline.worker.stand_ins import supply

_OPTIONS = (
    *("-p", "no:benchmark", "-p", "no:codspeed", "-o", "required_plugins="),
    *("-p", "no:unraisableexception"),  # it ends each session with five full collections
    *("-W", "ignore::pytest.PytestAssertRewriteWarning"),  # about the stand-in modules
    *("--capture=no", "--quiet", "--tb=line"),
)


class PytestCase:
    def __init__(self, file: str, name: str, terms: dict[str, Any]) -> None:
        self._file, self._name, self._terms = file, name, terms

    def run(self, seed: int, measure: fixture.Measure) -> tuple[FirstCall, SelfTimed] | None:
        """The test's work goes to `measure`, unless the test allows one call only.

        Then that call comes back, with work that runs the whole test again.
        """

        def again() -> int:
            call = self._run(seed, measure)
            return call.slice.timed if call else 0

        first = self._run(seed, measure)
        return None if first is None else (first, SelfTimed(again))

    def _run(self, seed: int, measure: fixture.Measure) -> FirstCall | None:
        from paceline.worker.pytest_suites.plugin import Session

        escaped: list[BaseException] = []

        def watched(work: Any) -> Sequence[float]:
            try:
                return measure(work)
            except BaseException as error:  # the test may catch it, and pass unmeasured
                escaped.append(error)
                raise

        session = Session(self._choose, watched, seed)
        _run_session(self._file, self._terms, session)
        if escaped:
            raise escaped[0]
        if session.fixture is None or not session.fixture.is_used:
            skip("the test never calls its benchmark fixture")
        return session.fixture.only_call

    def _choose(self, items: list[Any]) -> Any:
        named = _named(items, self._terms["prefix"])
        return next((item for item, name, p in named if case_name(name, p) == self._name), None)


def cases_in(file: str, terms: dict[str, Any]) -> Iterator[tuple[str, PytestCase, dict[str, Any]]]:
    """Each case with its name, and its description for the parent."""
    if importlib.util.find_spec("pytest") is None:
        kind = protocol.RAISED if terms["configured"] else protocol.SKIPPED
        raise protocol.RequestError(
            kind, "it needs pytest; install that in the measured environment"
        )
    from paceline.worker.pytest_suites.plugin import Session

    classes = {"BenchmarkFixture": fixture.BenchmarkFixture}
    supply(
        {
            "pytest_benchmark": {"__version__": "5"},
            "pytest_benchmark.fixture": {
                **classes,
                "FixtureAlreadyUsed": fixture.FixtureAlreadyUsed,
            },
            "pytest_benchmark.plugin": classes,
        }
    )
    session = Session()
    _run_session(file, terms, session)
    for item, benchmark, params in _named(session.items, terms["prefix"]):
        name, marker = case_name(benchmark, params), item.get_closest_marker("timeout")
        limit = marker and next(iter(marker.args), marker.kwargs.get("timeout"))
        parts = benchmark.split("::")
        yield (
            name,
            PytestCase(file, name, terms),
            {
                "benchmark": benchmark,
                "params": params,
                "memory": False,
                "timeout": max(float(limit or 0), terms["timeout"]),
                "source_names": [parts[1], parts[-1], *item.fixturenames],
            },
        )


def _named(items: list[Any], prefix: str) -> Iterator[tuple[Any, str, dict[str, Any]]]:
    cases = [
        pytest_names.case_of(item.nodeid, getattr(getattr(item, "callspec", None), "params", None))
        for item in items
    ]
    counts = collections.Counter(case_name(*case) for case in cases)
    for item, (benchmark, params) in zip(items, cases):
        if counts[case_name(benchmark, params)] > 1:  # equal params under several ids
            params = {**params, **pytest_names.case_of(item.nodeid, None)[1]}
        yield item, prefix + benchmark, params


def _run_session(file: str, terms: dict[str, Any], session: Any) -> None:
    """Raises what went wrong in it, or why it skipped."""
    import pytest

    folder, temporary = terms["folder"], os.path.join(terms["scratch"], "tmp")
    options = [*_OPTIONS, f"--rootdir={folder}", f"--basetemp={temporary}"]
    seeds.seed_generators(seeds.LASTING)
    # Tests inside a package: pytest must not put its sources before the side's build of it.
    around = [part for part in file.split("/")[:-1] if part in terms["packages"]]
    if around and around[0] not in TEST_FOLDERS:
        importlib.import_module(around[0])
        options.append("--import-mode=importlib")
    os.makedirs(terms["scratch"], exist_ok=True)
    with contextlib.redirect_stderr(_Copying()) as said:
        status = pytest.main([os.path.join(folder, file), *options], [session])
    if session.error is not None:
        raise session.error
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
        reasons = re.findall(r"(?m)^(?:E  |ERROR:|.*: error:) +(.+)", said.getvalue())
        reason = reasons[-1] if reasons else f"exit status {int(status)}"
        raise protocol.RequestError(protocol.RAISED, f"pytest stopped: {reason[:400]}")


class _Copying(io.TextIOWrapper):
    """Standard error, which is the only place where pytest says why it did not start."""

    _KEPT = 4000

    def __init__(self) -> None:
        raw = io.FileIO(2, "w", closefd=False)
        super().__init__(raw, "utf-8", "backslashreplace", write_through=True)
        self._tail = ""

    def write(self, text: str) -> int:
        self._tail = (self._tail + text)[-self._KEPT :]
        return super().write(text)

    def getvalue(self) -> str:
        return self._tail
