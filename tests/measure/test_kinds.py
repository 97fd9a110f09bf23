"""Which kind measures which case, and a metric that is nothing but a row of the table."""

import pickle
from types import SimpleNamespace

import pytest
from projects import linux_only

import paceline
from paceline.measure.case_plan import CasePlan
from paceline.measure.kinds import all_kinds, extra_kinds, main_kind
from paceline.measure.kinds.built_in_call import KIND as BUILT_IN_CALL
from paceline.measure.kinds.command import KIND as TIMED_COMMAND
from paceline.measure.readings import ReadingRequest
from paceline.model import metrics
from paceline.model.cases import Case, Command, Program
from paceline.model.metrics import CPU_TIME, PEAK_MEMORY, TIME, Metric, MetricRules
from paceline.model.suites import SuiteSettings
from paceline.stats.paired.calibration import TimingPlan

CASES = {
    "TimedCall": Case("a"),
    "ColdCall": Case("a", cold=True),
    "BuiltInCall": Case("a", recipe={"suite": "torch.models"}),
    "Operator": Case("a", recipe={"suite": "torch.ops"}, steady=True),
    "TrackedValue": Case("a", metric=Metric("size", "B", "lower")),
    "TimedCommand": Case("a", command=Command("run")),
    "SelfTimingProgram": Case("a", command=Program("run")),
    "ProjectImport": Case("import", imports=("lib",), memory=False),
}


@pytest.mark.parametrize("name", CASES)
def test_one_main_kind_takes_precedence_for_each_case(name):
    case = CASES[name]
    kind = main_kind(case)
    rivals = [k for k in all_kinds() if k.precedence == kind.precedence and not k.is_extra]
    assert [type(each).__name__ for each in rivals if each.takes(case)] == [name]


def test_peak_memory_is_an_extra_of_timed_calls_that_ask_for_it():
    def has_memory(case):
        return "PeakMemory" in [type(kind).__name__ for kind in extra_kinds(case)]

    with_memory = [name for name, case in CASES.items() if has_memory(case)]
    assert with_memory == ["TimedCall", "ColdCall", "BuiltInCall", "Operator"]
    assert not has_memory(Case("a", memory=False))


def test_a_plan_that_comes_back_from_another_machine_has_the_same_tasks():
    plan = CasePlan(Case("a"), None, {"*": 0.02})
    tasks = plan.kinds
    assert pickle.loads(pickle.dumps(plan)).kinds == tasks


class SteadyWorker:
    """Answers as a worker whose every call takes a millisecond, and as its host."""

    alive = True

    def __init__(self, settings):
        self.side = SimpleNamespace(role="head", suite_settings=settings, remote=None)
        self.host = SimpleNamespace(cores=list, pin=lambda core: None)

    def pause(self):
        pass

    def ask(self, op, timeout, calls=1, **arguments):
        ns = calls * 1_000_000
        timed = [ns, ns, ns, 0, 0, 0, 0, 0]
        unused = {"compile": 0, "collecting": 0, "set_up": 0, "outputs": None, "logged": []}
        return {"first": timed, "slices": [timed], "wrote": False, "peak": 0, **unused}


def test_a_fixed_warm_up_replaces_the_one_that_calibration_found(monkeypatch):
    def ask_in_turn(rounds, probe_speed):
        return [w.ask(timeout=t, **request) for each in rounds for w, request, t in each], []

    monkeypatch.setattr("paceline.measure.turns.ask_in_turn", ask_in_turn)
    plan = TimingPlan(1e6, warmup=30, discard=0, period=0, alone=True, threaded=False)
    workers = [SteadyWorker(SuiteSettings(warmup=5)) for _ in range(2)]
    request = ReadingRequest(case=CASES["BuiltInCall"], calibration=plan)
    reading = BUILT_IN_CALL.read(workers, request)
    assert [side[TIME] for side in reading.values] == pytest.approx([1e-3, 1e-3])


@pytest.mark.parametrize(
    ("free", "can_share", "shares"),
    [(2**33, True, True), (2**20, True, False), (2**33, False, False)],
)
def test_commands_run_at_once_only_if_the_device_has_room(monkeypatch, free, can_share, shares):
    module, case = "paceline.measure.kinds.command", CASES["TimedCommand"]
    reply = {"slice": [10**9] * 8}
    monkeypatch.setattr(f"{module}.ask_in_turn", lambda rounds: ([reply] * len(rounds[0]), []))
    monkeypatch.setattr(f"{module}._arguments", lambda *_: {})
    monkeypatch.setattr(f"{module}._values_in", lambda _: {TIME: 1.0})
    device = SimpleNamespace(free_memory=lambda: free, can_share_a_core=lambda _: can_share)
    sides = (SimpleNamespace(role=role, remote=True) for role in ("base", "head"))
    workers = [SimpleNamespace(side=side, host=device) for side in sides]
    reading = TIMED_COMMAND.read(workers, ReadingRequest(case=case))
    noisy = [(2.0, 2.6), (2.8, 2.1), (2.2, 2.3), (3.0, 2.4)]
    times = SimpleNamespace(pairs=noisy, verdict=None, rule=SimpleNamespace(threshold=0.02))
    trials = {TIME: times, CPU_TIME: times, PEAK_MEMORY: SimpleNamespace(pairs=[(2**24, 2**24)])}
    helped = TIMED_COMMAND.metrics_helped_by_one_core(case, trials, reading.memory_for_sharing)
    assert bool(helped) == shares


TOUCHES_PAGES = """
import mmap

def work():
    with mmap.mmap(-1, {pages} * 4096) as pages:
        pages[::4096] = bytes({pages})
"""


@linux_only
def test_a_row_that_names_a_counter_is_judged_for_calls_and_commands(repo, monkeypatch):
    rules = MetricRules(counter="ru_minflt", floor=20, least_threshold=0.25)
    monkeypatch.setitem(metrics.TABLE, "faults", (Metric("faults", "", "lower"), rules))
    benchmark = "import paceline, lib\nf = paceline.benchmark(memory=False)(lambda: lib.work)"
    config = "[commands]\nc = \"python -S -c 'import lib; [lib.work() for _ in range(50)]'\""
    files = {"benchmarks/bench_a.py": benchmark, "paceline.toml": config}
    repo.commit({**files, "lib.py": TOUCHES_PAGES.format(pages=10)})
    repo.write({"lib.py": TOUCHES_PAGES.format(pages=300)})
    results = paceline.compare("main", path=repo.root, threshold="40%").results
    faults = {each.case: each for each in results if each.metric == "faults"}
    assert faults["c"].blocks and faults["bench_a.f"].blocks
    assert faults["bench_a.f"].head - faults["bench_a.f"].base == pytest.approx(290, abs=10)
