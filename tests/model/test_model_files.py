"""Which of a model's files a side gets from the checkout, and which it keeps from its commit."""

import pytest

from paceline.model.own_models import ModelSpec, paths_to_share

CONFIG, WEIGHTS = "best/config.json", "best/model.safetensors"
GRAPH = ["net.onnx", "net.onnx.data"]


@pytest.mark.parametrize(
    ("name", "tracked", "shared"),
    [
        ("best", [], ["best"]),
        ("best", [CONFIG], [WEIGHTS]),
        ("best", [CONFIG, WEIGHTS], []),
        ("best", [CONFIG, "best/pytorch_model.bin"], []),
        ("net.onnx", [], GRAPH),
        ("net.onnx", GRAPH[:1], GRAPH),
        ("net.onnx", GRAPH, []),
        ("owner/name", [], []),
    ],
)
def test_a_side_gets_only_the_weights_that_its_commit_lacks(tmp_path, name, tracked, shared):
    for folder, files in (("checkout", [CONFIG, WEIGHTS, *GRAPH]), ("copy", tracked)):
        for file in (tmp_path / folder / each for each in files):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch()
    assert paths_to_share([ModelSpec(name)], tmp_path / "checkout", tmp_path / "copy") == shared
