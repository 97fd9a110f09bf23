"""`ops`: `run` over a framework's operators."""

from collections.abc import Sequence

from paceline.execution.engine_choice import engine_for
from paceline.model.cases import Case, Selection, as_tuple
from paceline.model.placement import Placement, parse_shard
from paceline.model.progress import Progress
from paceline.model.stored import Recording
from paceline.model.suites import request_suites
from paceline.record.run import Recorder
from paceline.record.stores import Location, open_store


def ops(
    backend: str,
    *,
    path: Location = ".",
    store: Location | None = None,
    testbed: str | None = None,
    python: str | None = None,
    keywords: Sequence[str] = (),
    tier: str | None = None,
    dtype: str | None = None,
    ctx: str | None = None,
    imports: Sequence[str] = (),
    profiler: bool = False,
    warmup: int | None = None,
    runs: int | None = None,
    samples: int | None = None,
    budget: str | float | None = None,
    shard: str | None = None,
    engine: str | None = None,
    address: str | None = None,
    target: str | None = None,
    progress: Progress | None = None,
) -> tuple[Recording, list[Case]]:
    """With the cases, whose recipes have the inputs that opperf's reports show."""
    settings = {"imports": as_tuple(imports), "profiler": profiler, "warmup": warmup, "runs": runs}
    request = request_suites([f"{backend}.ops"], dtype, ctx, **settings)
    cut = parse_shard(shard)
    opened = open_store(
        path, store, progress, request=request, placement=Placement(engine, address, target)
    )
    selection = Selection(as_tuple(keywords), None, tier or opened.config.tier)
    with engine_for(opened, testbed, python) as chosen:
        recorder = Recorder(opened, chosen, selection, samples, budget, cut)
        recorder.run(None)
    return recorder.result(), recorder.cases
