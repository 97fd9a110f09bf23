"""Repositories whose commits change a number that a benchmark logs, so that tests see no noise."""

from datetime import UTC, datetime, timedelta

from stores import write_run

COSTS = """
import paceline, lib

@paceline.benchmark(memory=False, threshold={"time": "900%"})
def parse():
    paceline.log_data("parse", "steps", lib.parse(), better="lower")
    return lambda: sum(range(2000))

@paceline.benchmark(memory=False, threshold={"time": "900%"})
def render():
    paceline.log_data("render", "steps", lib.render(), better="lower")
    return lambda: sum(range(2000))
"""
ADA, BO = "Ada <ada@example.invalid>", "Bo <bo@example.invalid>"
START = datetime(2026, 1, 1, tzinfo=UTC)


class Timeline:
    """A repository with two benchmarks, whose logged costs each commit can set."""

    def __init__(self, repo):
        self.repo, self.commits = repo, []
        self.state = {"parse": 100, "render": 100}
        self.add(files={"benchmarks/bench_lib.py": COSTS})

    def add(self, count=1, author=BO, message="Tidy", broken=False, files=None, **state):
        """Add `count` commits with these costs, and return the first, which makes the change."""
        self.state |= state
        first = len(self.commits)
        for _ in range(count):
            source = "".join(f"def {n}():\n    return {v}\n" for n, v in self.state.items())
            source += f"# {len(self.commits)}\n" + "this is not Python\n" * broken
            self.repo.write({"lib.py": source, **(files or {})})
            self.repo.git("add", "--all")
            self.repo.git("commit", "--author", author, "--message", message)
            self.commits.append(self.repo.git("rev-parse", "HEAD"))
        return self.commits[first]


def fake_commit(day):
    return f"{day + 1:040x}"


def write_day(store, day, points, commit=None, testbed="box", **fields):
    """Store one day's run in the documented format. `points` are values or dicts, by benchmark."""
    date = (START + timedelta(days=day)).isoformat()
    whole = [
        {"benchmark": name, "metric": "time", "unit": "s", "better": "lower"}
        | (point if isinstance(point, dict) else {"samples": [point]})
        for name, point in points.items()
    ]
    document = {"format": 1, "measured": date, "testbed": testbed, "points": whole, **fields}
    return write_run(
        store, {**document, "commit": {"hash": commit or fake_commit(day), "date": date}}
    )
