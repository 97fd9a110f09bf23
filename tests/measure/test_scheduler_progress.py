import random

from simulated import Workload, play

from paceline.model.cases import Case
from paceline.model.progress import Progress


class Reports(Progress):
    def __init__(self):
        self.steps, self.details = [], []

    def step(self, text, forecast):
        self.steps.append((text, forecast, []))

    def measuring(self, decided, total, case):
        self.steps[-1][2].append((decided, total))

    def detail(self, text):
        self.details.append(text)


def test_the_sweep_counts_each_case_and_later_rounds_count_their_readings():
    reports = Reports()
    workloads = [
        Workload(Case(f"case{number}"), noise=((0.01,), (-0.01,), (0.0,))) for number in range(50)
    ]
    played = play(workloads, 600, random.Random(1), progress=reports)
    (sweep, forecast, swept), *later = reports.steps
    deciding, _, decided = later[-2]
    assert (sweep, deciding) == ("Measuring each case once", "Deciding the cases")
    assert later[-1][0] == "Checking the verdicts"
    assert swept == [(done, 50) for done in range(50)]
    assert forecast.most_seconds >= played.seconds and not forecast.is_steady
    assert decided[-1][0] > decided[0][0] and {total for _, total in decided} == {50}
    assert len(set(reports.details)) == len(reports.details) >= len(decided)
    assert reports.details[0].startswith("round 1, reading 1 of ")
