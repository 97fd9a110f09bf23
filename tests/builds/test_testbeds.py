import pytest
from projects import Repo, linux_only, make_environment

from paceline.builds import testbeds
from paceline.builds.testbeds import flavours
from paceline.config.settings import Config
from paceline.model.runs import Environment
from paceline.system.interpreter import choose_interpreter
from paceline.worker import installs
from paceline.worker.platforms.machine import parse_processor_name


@pytest.mark.parametrize(
    ("cpuinfo", "name"),
    [
        (
            "cpu family: 25\nmodel: 1\nmodel name: AMD EPYC 7763 64-Core Processor\ncpu MHz: 3241.1",
            "amd-epyc-7763",
        ),
        (
            "cpu family: 6\nmodel name: Intel(R) Xeon(R) Platinum 8370C CPU @ 2.80GHz",
            "intel-xeon-platinum-8370c",
        ),
        ("cpu family: 6\nmodel: 85\nmodel name: Intel(R) Xeon(R) CPU @ 2.00GHz", "intel-xeon-6.85"),
        ("CPU implementer: 0x41\nCPU part: 0xd49", "arm-0x41-0xd49"),
    ],
)
def test_a_name_has_the_kind_of_machine_and_nothing_that_its_twins_lack(cpuinfo, name):
    environment = Environment(
        "Linux-6.8.0-1017",
        parse_processor_name(cpuinfo),
        4,
        16_765_431_808,
        python="3.12.7",
        libraries={"numpy": "2.1.0"},
    )
    assert (
        testbeds.derive_testbed_name("Linux x86_64", environment, ["mkl"])
        == f"linux-x86_64-{name}-4c-py3.12-mkl"
    )


@pytest.mark.parametrize(
    ("libraries", "files", "env", "command", "expected"),
    [
        (
            ["numpy", "torch"],
            {"torch/version.py": "cuda: Optional[str] = None"},
            {"USE_BAZEL_VERSION": "7"},
            "",
            [],
        ),
        (
            ["onnxruntime-gpu"],
            {"torch/version.py": "cuda: Optional[str] = '12.4'"},
            {},
            "",
            ["cuda12"],
        ),
        ([], {"torch/version.py": "cuda = None\nhip = '6.2.41133'"}, {}, "", ["rocm6"]),
        (["jax-cuda13-plugin", "mkl"], {}, {}, "", ["cuda13", "mkl"]),
        ([], {"numpy/__config__.py": '"blas": {"name": "mkl-sdl"}'}, {}, "", ["mkl"]),
        ([], {"../../../conda-meta/libblas-3.9.0-24_linux64_blis.json": ""}, {}, "", ["blis"]),
        ([], {}, {"USE_CUDA": "0", "BLAS": "MKL"}, "", ["mkl", "nocuda"]),
        ([], {}, {"CMAKE_ARGS": "-DUSE_ONEDNN:BOOL=ON"}, "make USE_MKL=1", ["mkl", "onednn"]),
    ],
)
def test_build_flavours(tmp_path, libraries, files, env, command, expected):
    site = Repo(tmp_path / "lib/python3.11/site-packages", init=False)
    site.write(files)
    assert flavours(libraries, installs.build_variants([str(site.root)]), env, command) == expected


@linux_only
def test_a_gpu_is_part_of_the_testbed_unless_it_is_hidden(tmp_path, monkeypatch):
    make_environment(tmp_path / "env")
    program = tmp_path / "nvidia-smi"
    program.write_text("#!/bin/sh\necho 'NVIDIA H100 80GB HBM3, 550.54.15'")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    interpreter = choose_interpreter(str(tmp_path / "env"), None, tmp_path)
    name, environment = testbeds.describe_testbed(interpreter, Config(), {})
    assert "c-h100-80gb-hbm3-py3." in name and environment.driver == "550.54.15"
    assert (
        "h100"
        not in testbeds.describe_testbed(interpreter, Config(), {"CUDA_VISIBLE_DEVICES": ""})[0]
    )
