"""An operator's case times what its name says, a call at a time."""

from frameworks import inside
from projects import Repo, make_environment

KNOWN = """
import time
from paceline.adapter import Framework, Summary, Work

class Known(Framework):
    def operators(self):
        return ["nap"]

    def function(self, name):
        return lambda x: time.sleep(0.001)

    def backward(self, name, form, arguments):
        return Work(lambda: time.sleep(0.002))

    def tensor(self, spec, seed):
        return 0

    def summarise(self, result, arguments):
        return Summary(1, True, False)
"""


def test_an_operator_of_known_duration_gets_that_time_a_call(tmp_path, isolated):
    files = {
        "known.py": KNOWN,
        "known-1.dist-info/METADATA": "Name: known\nVersion: 1\n",
        "known-1.dist-info/entry_points.txt": "[paceline.frameworks]\nknown = known:Known\n",
    }
    make_environment(tmp_path / "env", files)
    flags = ("--python", tmp_path / "env", "--samples", "1", "--runs", "200", "-k", "medium")
    run = Repo(tmp_path / "anywhere", init=False).paceline("ops", "--backend", "known", *flags)
    times = {p["params"]["pass"]: p["value"] for p in run.report["points"] if p["metric"] == "time"}
    # A slice has 50 calls, so dividing by them twice or never is far outside these bounds.
    assert 0.0005 < times["forward"] < 0.025 and 0.001 < times["backward"] < 0.05


def test_each_case_gets_the_inputs_of_its_name_and_waits_in_both_passes():
    cases = inside(
        "torch",
        """
        import json, torch
        from paceline.suites.operators import OperatorSuite
        from paceline.suites.torch import adapter, tensors as torch_tensors

        framework, given, waits, cases = adapter.Adapter("cpu"), [], [], []
        suite = OperatorSuite(framework, {"dtype": "float64", "inputs": {}})
        found = list(suite.derive("mul", "nightly", True))
        framework.adopted["mul"] = lambda *tensors: given.append(tensors) or torch.mul(*tensors)
        torch.cuda.synchronize = lambda: waits.append(1)
        adapter.synchronised = lambda call, ctx: torch_tensors.synchronised(call, "cuda:0")
        for case in found:
            work = suite.build(case["recipe"])
            waits.clear()
            work.call()
            cases.append([case["params"], len(waits), [
                ("x".join(map(str, t.shape)), str(t.dtype), t.requires_grad, t.is_contiguous())
                for t in given[-1]
            ]])
        print(json.dumps(cases))
    """,
    )
    assert len({str(tensors) for _, _, tensors in cases}) == len(cases) == 10
    for params, waits, tensors in cases:
        shapes, dtypes, gradients, contiguous = zip(*tensors, strict=True)
        assert ("+".join(shapes), {*dtypes}, waits) == (params["shapes"], {"torch.float64"}, 1)
        assert {*gradients} == {params["pass"] == "backward"}
        assert all(contiguous) == (params["inputs"] != "strided")
