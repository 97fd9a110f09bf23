import enum
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import paceline
from paceline.worker import params, protocol


def test_params_are_a_product_or_a_list_of_choices():
    assert params.expand({"n": range(2), "kind": "one"}) == [
        {"n": 0, "kind": "one"},
        {"n": 1, "kind": "one"},
    ]
    assert params.expand([{"m": 1}, {"n": 2}]) == [{"m": 1}, {"n": 2}]
    with pytest.raises(ValueError, match="more than 100,000 cases"):
        params.expand({"a": range(1000), "b": range(10**12)})


def test_params_get_names_that_are_the_same_in_every_process():
    values = [
        np.float32,
        np.dtype("int8"),
        np.int64(3),
        (2, 3),
        enum.Enum("Mode", "FAST").FAST,
        float("inf"),
    ]
    assert [params.stable_value(value) for value in values] == [
        "float32",
        "int8",
        3,
        [2, 3],
        "FAST",
        "inf",
    ]
    for unstable in (object(), lambda: 0):
        with pytest.raises(ValueError, match="pass a string"):
            params.stable_value(unstable)


@pytest.mark.parametrize(
    "setting",
    [
        {"level": "op"},
        {"tier": "daily"},
        {"timeout": 0},
        {"items": "n"},
        {"sync": True},
        {"warmup": -1},
    ],
)
def test_a_wrong_setting_is_named(setting):
    with pytest.raises(ValueError, match=f"^{next(iter(setting))} must be"):
        paceline.benchmark(**setting)


def test_log_data_wants_one_number_and_says_when_nothing_keeps_it(monkeypatch):
    with pytest.raises(TypeError, match="one number"):
        paceline.log_data("net", "loss", np.ones(3))
    monkeypatch.setenv(protocol.IMPORTS_VARIABLE, "as in a benchmark's child")
    with pytest.warns(UserWarning, match="a process that a benchmark starts"):
        paceline.log_data("net", "loss", np.float32(0.5))


def test_the_worker_needs_only_the_standard_library():
    script = (
        f"import sys; sys.path.append({str(Path(protocol.__file__).parents[2])!r})\n"
        "import paceline.worker.server, paceline.worker.command, paceline.worker.cleanup, paceline.worker.spool\n"
        "print(*(name for name in sys.modules if name.startswith('paceline.')))"
    )
    loaded = subprocess.check_output([sys.executable, "-I", "-S", "-c", script], text=True).split()
    assert loaded and all(name.startswith("paceline.worker") for name in loaded)
