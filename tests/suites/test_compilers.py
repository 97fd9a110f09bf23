"""What the real `torch.compile` and `jax.jit` are seen to do."""

import pytest
from frameworks import inside, python_of

COUNTING = """
        import json, os
        from paceline.worker.compilers.session import CompilerSession
        os.environ["PACELINE_IMPORTS"] = os.environ["TORCHINDUCTOR_CACHE_DIR"] = {folder!r}
        session = CompilerSession()

        def count(compiler, call):
            session.empty_caches([compiler])
            for number in range(3):
                call(number)
            found = session.compiled()
            events = [found[key] or [] for key in ("graph_breaks", "recompilations")] if found else None
            return events and [[event.text.partition(": ")[2] for event in each] for each in events]
"""
NET = """
import torch

class Net(torch.nn.Linear):
    def forward(self, x):
        x = super().forward(x)
        {}
        return x.sin()

def build():
    torch.manual_seed(0)
    return Net(64, 64), torch.ones(8, 64)
"""
WHOLE, BROKEN = NET.format("pass"), NET.format("if x.isnan().any(): raise ValueError")
BENCHMARKS = """
import paceline, torch, net

@paceline.benchmark(memory=False, threshold={"time": "900%"})
def compiled():
    model, x = net.build()
    model = torch.compile(model, backend="eager")
    return lambda: model(x)

@paceline.benchmark(memory=False)
def plain():
    return lambda: sum(range(1000))
"""
JITTED = """
import jax

@jax.jit
def double(x):
    return 2 * x

def serve(batches):
    return [jax.block_until_ready(double({})) is None for x in batches]
"""
TIMES = {"compile_time", "warm_compile_time", "compile_speedup"}


def test_each_graph_break_and_recompilation_of_pytorch_counts_once(tmp_path):
    code = """
        import torch

        def branch(x):
            return x + 1 if x.sum() > 0 else x

        def in_loop(x):
            for _ in range(3):
                x = x + 1
                print(end="")
            return x

        def in_try(x):
            try:
                print(end="")
            except ValueError:
                pass
            return x + 1

        functions = {
            "whole": lambda x: x.sin(),
            "nested": lambda x: branch(x.sin()).cos(),
            "twice": lambda x: branch(branch(x.sin()).cos()),
            "loop": in_loop,
            "try": in_try,
        }
        compiled = {name: torch.compile(f, backend="eager") for name, f in functions.items()}
        found = {name: count("dynamo", lambda _: f(torch.ones(4))) for name, f in compiled.items()}
        found["shapes"] = count("dynamo", lambda n: compiled["whole"](torch.ones(4 + n)))
        print(json.dumps({**found, "eager": count("dynamo", lambda _: torch.ones(4).sin())}))
    """
    found = inside("torch", COUNTING.format(folder=str(tmp_path / "cache")) + code)
    assert found.pop("eager") is None
    assert {name: tuple(map(len, events)) for name, events in found.items()} == {
        "whole": (0, 0),
        "nested": (1, 0),
        "twice": (2, 0),
        "loop": (1, 0),
        "try": (1, 0),
        "shapes": (0, 1),
    }
    assert found["nested"][0][0].endswith("branching (e.g. `if my_tensor.sum() > 0:`)")
    assert "expected 4, actual 5" in found["shapes"][1][0]


def test_a_run_stores_the_compilation_of_the_benchmark_that_compiles(repo):
    repo.commit({"net.py": BROKEN, "benchmarks/bench_net.py": BENCHMARKS})
    run = repo.paceline("run", "--python", python_of("torch"), "--samples", "1")
    points = {(p["benchmark"], p["metric"]): p["value"] for p in run.report["points"]}
    own = {metric: value for (name, metric), value in points.items() if name.endswith("compiled")}
    assert (own["graph_breaks"], own["recompilations"]) == (1, 0)
    assert all(own[metric] > 0 for metric in TIMES)
    assert ("bench_net.plain", "compile_time") not in points


def test_the_suite_refuses_an_onnx_file_and_generation(repo):
    run = repo.plain("run", "--suite", "torch.compile", "--model", "net.onnx")
    assert run.code == 2 and "takes PyTorch models" in run.only_line()
    run = repo.plain("run", "--suite", "torch.compile", "--model", "a:b", "--new-tokens", "4")
    assert "leave out --new-tokens" in run.only_line()


@pytest.mark.long
def test_an_added_graph_break_blocks_a_comparison_and_a_check(repo):
    options = "--python", python_of("torch"), "-k", "compiled"
    repo.commit({"net.py": WHOLE, "benchmarks/bench_net.py": BENCHMARKS})
    assert repo.plain("run", *options, "--samples", "1").code == 0
    repo.commit({"net.py": BROKEN})
    for run in (repo.compare("HEAD~", *options), repo.paceline("check", *options)):
        result = run.result("compiled", "graph_breaks")
        assert (run.code, result["base"], result["head"], result["blocks"]) == (1, 0, 1, True)


@pytest.mark.long
def test_the_suite_compiles_a_model_of_ones_own_with_inductor(repo):
    repo.commit({"net.py": WHOLE})
    repo.write({"net.py": BROKEN})
    options = "--suite", "torch.compile", "--model", "net:build", "--python", python_of("torch")
    run = repo.paceline("compare", "HEAD", *options)
    assert run.code == 1 and "new at net.py:7: Data-dependent branching" in run.out
    results = {r["metric"]: r for r in run.report["results"] if r["case"].startswith("torch.comp")}
    assert results.keys() >= {"time", "graph_breaks", "recompilations", *TIMES}
    assert results["warm_compile_time"]["base"] < results["compile_time"]["base"] / 2


@pytest.mark.other_frameworks
def test_jax_counts_what_the_benchmark_has_jitted(tmp_path):
    code = """
        import jax, jax.numpy as jnp

        def square(x):
            return x * x

        jitted, product = jax.jit(square), jax.jit(jnp.matmul)
        power = jax.jit(lambda x, n: x**n, static_argnums=1)
        calls = {
            "same": lambda n: jitted(jnp.ones(2)),
            "shapes": lambda n: jitted(jnp.ones(2 + n)),
            "static": lambda n: power(jnp.ones(2), n),
            "jitted anew": lambda n: jax.jit(lambda x: x + 1)(jnp.ones(2)),
            "grad": lambda n: jax.grad(lambda x: jitted(x).sum())(jnp.ones(2)),
            "vmap": lambda n: jax.vmap(jitted)(jnp.ones((2, 2))),
            "exported": lambda n: product(jnp.ones(2), jnp.ones(2)),
            "operators": lambda n: jax.nn.relu(jnp.sort(jnp.ones(2 + n))),
        }
        print(json.dumps({name: count("jax", call) for name, call in calls.items()}))
    """
    found = inside("jax", COUNTING.format(folder=str(tmp_path / "cache")) + code)
    assert found.pop("operators") is None
    again = {name: len(events[1]) for name, events in found.items() if events[1]}
    assert again == {"shapes": 2, "static": 2, "jitted anew": 2}
    assert (
        found["shapes"][1][0] == "square was compiled again: x went from float32[2] to float32[3]"
    )


@pytest.mark.other_frameworks
def test_an_added_recompilation_of_jax_blocks(repo):
    benchmark = """
        import numpy, paceline, net

        @paceline.benchmark(memory=False)
        def serve():
            return lambda: net.serve([numpy.ones(4), numpy.ones(3)])
    """
    repo.commit({"net.py": JITTED.format("x[:3]"), "benchmarks/bench_net.py": benchmark})
    repo.write({"net.py": JITTED.format("x")})
    run = repo.compare("HEAD", "--python", python_of("jax"))
    assert run.code == 1 and run.result("serve", "recompilations")["blocks"]
    assert "double was compiled again: x went from" in run.out
    assert {r["metric"] for r in run.report["results"]} >= TIMES
