"""`--model` and `[[models]]`, through the command line."""

import contextlib
import http.server
import json
import subprocess
import threading

import pytest
from frameworks import inside, python_of
from projects import WIDE, Repo

GENERATOR = """
import os, time

def work(units):
    return sum(range(20_000 * units))

def make(batch=2, new_tokens=6):
    time.sleep(float(os.environ.get("LOAD", 0)))
    weights = bytearray(b"." * int(os.environ.get("WEIGHTS", 1)))
    step, wrong = int(os.environ.get("STEP", 1)), int(os.environ.get("WRONG", 0))

    def generate():
        work(4)
        yield len(weights) * 0
        for token in range(1, new_tokens):
            work(step)
            yield token + wrong

    return generate
"""
TOKEN_METRICS = {
    "time_to_first_token",
    "time_per_token",
    "tail_time_to_first_token",
    "tail_time_per_token",
}
METRICS = {"load_time", "first_call", "time", "tail_latency", "process_memory"}


@pytest.fixture
def folder(tmp_path, isolated):
    """A folder with no repository, benchmark or config."""
    made = Repo(tmp_path / "service", init=False)
    made.write({"net.py": GENERATOR})
    return made


def by_metric(run):
    assert run.report, run.err
    return {result["metric"]: result for result in run.report["results"]}


def test_a_slower_decoding_step_blocks_the_time_per_token_and_not_the_first(folder):
    heavier = ("--head-env", "STEP=3", "--head-env", "WEIGHTS=200000000")
    run = folder.paceline("compare", "--model", "net:make", "--batch", "3", *heavier, *WIDE)
    results = by_metric(run)
    assert run.code == 1 and set(results) >= {*METRICS, *TOKEN_METRICS, "outputs"}
    assert results["time_per_token"]["blocks"] and results["process_memory"]["blocks"]
    assert results["time_to_first_token"]["verdict"] == results["outputs"]["verdict"] == "unchanged"
    assert results["process_memory"]["head"] > 200e6
    whole = results["time"]
    assert whole["case"] == "model.net.make[batch=3,new_tokens=6]"
    rows = [line.partition(" ")[0] for line in run.out.splitlines()]
    assert {whole["case"], *METRICS, *TOKEN_METRICS, "outputs"} <= set(rows)
    assert whole["throughput"]["tokens/s"][0] == pytest.approx(18 / whole["base"])
    assert "--model net:make --batch 3" in whole["reproduce"]
    for side in ("base", "head"):
        assert results["time_per_token"][side] < results["time_to_first_token"][side] < whole[side]


@pytest.mark.long
def test_a_slower_load_blocks_and_can_be_accepted_alone(folder):
    slower = ("compare", "--model", "net:make", "--head-env", "LOAD=1", *WIDE)
    run = folder.paceline(*slower)
    blocking = {metric for metric, result in by_metric(run).items() if result["blocks"]}
    assert run.code == 1 and blocking == {"load_time"}
    assert folder.paceline(*slower, "--accept", "make:load_time").code == 0


@pytest.mark.long
def test_other_tokens_fail_the_comparison(folder):
    run = folder.paceline("compare", "--model", "net.py:make", "--head-env", "WRONG=1", *WIDE)
    assert run.code == 3 and by_metric(run)["outputs"]["verdict"] == "failed"


def test_a_run_stores_every_metric_of_the_configs_models_beside_the_benchmarks(library):
    tables = (
        '[[models]]\nname = "net:make"\nbatch = 4\n[[models]]\nname = "net:make"\ntier = "nightly"'
    )
    library.commit({"net.py": GENERATOR, "paceline.toml": tables})
    run = library.paceline("run", "--samples", "1", "--new-tokens", "3", "-k", "net", "-k", "other")
    assert run.code == 0, run.err
    rows = library.export()
    of_model = [row for row in rows if row["benchmark"] == "model.net.make"]
    assert {row["metric"] for row in of_model} == {*METRICS, *TOKEN_METRICS, "throughput"}
    assert all(row["params"] == {"batch": 4, "new_tokens": 3} for row in of_model)
    assert any(row["benchmark"] == "bench_lib.other" for row in rows)


@pytest.mark.long
@pytest.mark.parametrize("name", ["examples.net:make", "examples/net.py:make"])
def test_a_change_to_a_models_own_file_is_measured_and_one_that_breaks_it_fails(repo, name):
    repo.commit({"examples/net.py": GENERATOR})
    repo.write({"examples/net.py": GENERATOR.replace("weights = ", "weights = 1 / 0 * ")})
    run = repo.paceline("compare", "main", "--model", name, *WIDE)
    [result] = run.report["results"]
    assert run.code == 3 and result["failure"]["side"] == "head"
    assert "ZeroDivisionError" in result["reason"] and "new_tokens=6" in result["case"]


def test_a_mistyped_one_of_two_models_is_an_error(folder):
    models = "--model", "net:make", "--model", "net:mak"
    run = folder.paceline("compare", *models, "--head-env", "STEP=1", *WIDE)
    assert run.code == 3 and "net has no function mak; correct its name" in run.err


def test_outputs_that_are_random_are_not_said_to_agree(folder):
    folder.write({"net.py": "import os\ndef make(): return lambda: os.urandom(9).hex()"})
    run = folder.paceline("compare", "--model", "net:make", "--head-env", "STEP=1", *WIDE)
    outputs = by_metric(run)["outputs"]
    assert outputs["verdict"] == "inconclusive" and not outputs["blocks"]
    assert "vary from run to run" in outputs["reason"]


@pytest.mark.long
def test_a_model_that_only_head_has_is_added(repo):
    repo.commit({"README.md": "A service."})
    repo.write({"net.py": GENERATOR, "paceline.toml": 'models = ["net:make"]'})
    run = repo.paceline("compare", "main", *WIDE)
    assert run.code == 0 and {each["verdict"] for each in run.report["results"]} == {"added"}


@pytest.mark.long
def test_explain_names_the_function_of_a_model(folder):
    run = folder.paceline("explain", "--model", "net:make", "--head-env", "STEP=4", *WIDE[:2])
    assert run.report["case"].startswith("model.net.make[")
    assert "work" in json.dumps(run.report["causes"][0])


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["--model", "./absent"], 2, "there is no file or folder './absent'"),
        pytest.param(
            ["--model", "absent.onnx"], 2, "there is no file or folder", marks=pytest.mark.long
        ),
        pytest.param(["--model", "."], 2, "has no config.json", marks=pytest.mark.long),
        pytest.param(["--model", "net.py"], 2, "module:function", marks=pytest.mark.long),
        pytest.param(["--model", " "], 2, "--model needs", marks=pytest.mark.long),
        (["--batch", "2"], 2, "--batch is for a model"),
        (["--model", "net:make", "--shape", "x=1x0"], 2, "sizes above zero"),
        (["--model", "net:make", "--length", "8"], 2, "--length does not apply to net:make"),
        pytest.param(
            ["--model", "net:make", "--ctx", "cuda"], 2, "a parameter ctx", marks=pytest.mark.long
        ),
        pytest.param(
            ["--model", "net:make", "--dtype", "float16"],
            2,
            "a parameter dtype",
            marks=pytest.mark.long,
        ),
        pytest.param(["--model", "net:work"], 2, "needs units", marks=pytest.mark.long),
        pytest.param(["--model", "os:getpid"], 2, "returned int", marks=pytest.mark.long),
        pytest.param(
            ["--model", "net:absent"], 3, "net has no function absent", marks=pytest.mark.long
        ),
        (["--model", "owner/name"], 2, "has no transformers"),
    ],
)
def test_wrong_input_gets_one_message(folder, arguments, code, words):
    run = folder.plain("run", *arguments)
    assert run.code == code and words in run.err.splitlines()[-1]


def save_onnx(path, weight=1.0):
    """Write a product of matrices, whose weights are in a file beside the graph."""
    path.with_suffix(".onnx.data").unlink(missing_ok=True)
    inside(
        "onnxruntime",
        f"""
        import numpy as np, onnx
        from onnx import helper, numpy_helper
        graph = helper.make_graph(
            [helper.make_node("MatMul", ["x", "w"], ["y"])], "g",
            [helper.make_tensor_value_info("x", 1, ["batch", "length", 32])],
            [helper.make_tensor_value_info("y", 1, None)],
            [numpy_helper.from_array(np.full((32, 32), {weight}, np.float32), "w")],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)
        onnx.save(model, {str(path)!r}, save_as_external_data=True, location="net.onnx.data")
        print(0)
        """,
    )


@pytest.mark.long
@pytest.mark.parametrize("folder", [".", "examples"])
def test_each_side_loads_its_own_version_of_a_tracked_model(repo, folder):
    repo.write({f"{folder}/README.md": "A model."})
    save_onnx(repo.root / folder / "net.onnx")
    repo.commit({})
    save_onnx(repo.root / folder / "net.onnx", weight=2.0)
    model = ("--model", f"{folder}/net.onnx", "--python", python_of("onnxruntime"))
    run = repo.paceline("compare", "main", *model, *WIDE)
    assert run.code == 3 and by_metric(run)["outputs"]["verdict"] == "failed"


@pytest.mark.long
def test_an_onnx_file_is_measured_at_the_given_sizes_and_becomes_a_suite_of_operators(folder):
    save_onnx(folder.root / "net.onnx")
    python = ("--python", python_of("onnxruntime"))
    run = folder.paceline(
        "run", "--model", "net.onnx", "--batch", "2", "--length", "5", "--samples", "1", *python
    )
    assert run.code == 0, run.err
    assert {row["metric"] for row in folder.export()} == {*METRICS, "throughput"}
    assert folder.export()[0]["params"] == {"batch": 2, "x": "2x5x32"}
    refused = folder.plain("list", "--model", "net.onnx", "--shape", "x=1x2x3", *python)
    assert refused.code == 2 and "must be batch x length x 32" in refused.err
    run = folder.paceline(
        "ops", "--from-model", "net.onnx", "--shape", "x=3x7x32", "--samples", "1", *python
    )
    [written] = (folder.root / "benchmarks").iterdir()
    assert run.code == 0 and "[3, 7, 32]" in written.read_text()


@contextlib.contextmanager
def moving_hub(files):
    """Serve one model as the hub does. Its main branch has moved whenever it is asked for again."""
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            *_, revision, name = self.path.partition("?")[0].split("/")
            asked.extend([revision] * (self.command == "HEAD"))
            commit = f"{asked.count('main'):x}" * 40 if revision == "main" else revision
            self.body = (files / name).read_bytes() if (files / name).is_file() else b""
            self.send_response(200 if self.body else 404)
            self.send_header("X-Repo-Commit", commit)
            self.send_header("ETag", f'"{name.replace(".", "")}"')
            self.send_header("Content-Length", str(len(self.body)))
            if not self.body:
                self.send_header("X-Error-Code", "EntryNotFound")
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(self.body)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", asked
        finally:
            server.shutdown()


@pytest.mark.long
def test_both_sides_get_one_revision_though_the_hubs_branch_moves(folder, tmp_path):
    files = tmp_path / "hub"
    files.mkdir()
    (files / "config.json").write_text('{"auto_map": {"AutoModel": "code.Model"}}')
    (files / "model.safetensors").write_text("weights")
    (files / "code.py").write_text("raise SystemExit")
    caches = [f"--{role}-env=HF_HUB_CACHE={tmp_path / role}" for role in ("base", "head")]
    python = ("--python", python_of("transformers"))
    with moving_hub(files) as (address, asked):
        env = {"HF_ENDPOINT": address, "HF_HUB_OFFLINE": "0", "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}
        run = folder.plain("compare", "--model", "owner/name", *caches, *python, env=env)
    assert asked.count("main") == 1
    for role in ("base", "head"):
        [snapshot] = (tmp_path / role).glob("models--owner--name/snapshots/*")
        assert snapshot.name == "1" * 40
        assert sorted(each.name for each in snapshot.iterdir()) == [
            "config.json",
            "model.safetensors",
        ]
    assert run.code == 2 and "pass --trust-remote-code" in run.err


def test_distilgpt2_from_the_hub(folder):
    python = python_of("transformers")
    download = (
        "import huggingface_hub as hub; hub.hf_hub_download('distilbert/distilgpt2', 'config.json')"
    )
    if subprocess.run([python, "-c", download], capture_output=True).returncode:
        pytest.skip("needs the Hugging Face hub")
    sizes = ("--length", "4", "--new-tokens", "26", "--samples", "1", "--budget", "20s")
    env = {"OMP_NUM_THREADS": "1"}
    run = folder.paceline(
        "run", "--model", "distilbert/distilgpt2", *sizes, "--python", python, env=env
    )
    assert run.code == 0, run.err
    rows = {row["metric"]: row for row in folder.export()}
    assert set(rows) >= {*METRICS, "time_to_first_token", "time_per_token", "throughput"}
    assert len(rows["time"]["params"].pop("revision")) == 7
    assert rows["time"]["params"] == {"batch": 1, "length": 4, "new_tokens": 26, "dtype": "float32"}
    assert rows["process_memory"]["value"] > 4 * 81e6  # the weights
    assert (
        rows["time_to_first_token"]["value"] + 25 * rows["time_per_token"]["value"]
        <= 1.001 * rows["time"]["value"]
    )
