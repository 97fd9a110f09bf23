import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from projects import linux_only, reporting, seen, write_wheel

needs_compiler = pytest.mark.skipif(
    not (shutil.which("cc") and shutil.which("make")), reason="needs cc and make"
)

EXTENSION = """
#include <Python.h>
static PyObject *value(PyObject *self, PyObject *none) {{ return PyLong_FromLong({}); }}
static PyMethodDef methods[] = {{{{"value", value, METH_NOARGS}}, {{NULL}}}};
static struct PyModuleDef module = {{PyModuleDef_HEAD_INIT, "_core", NULL, -1, methods}};
PyMODINIT_FUNC PyInit__core(void) {{ return PyModule_Create(&module); }}
"""
COMPILED = {
    "pyproject.toml": '[build-system]\nrequires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"',
    "setup.py": """
        from setuptools import Extension, setup
        setup(name="lib", version="1", packages=["lib"], ext_modules=[Extension("lib._core", ["core.c"])])
    """,
    "lib/__init__.py": "from lib._core import value",
    "core.c": EXTENSION.format(1),
    "benchmarks/bench_x.py": reporting("lib.value()"),
}
# A build with no tools to download: it packs lib.py with the requirements in requires.txt.
PACKED = {
    "pack.py": f"""
        import sys
        sys.path.append({str(Path(__file__).parents[1])!r})
        from projects import write_wheel
        requires = open("requires.txt").read().split()
        write_wheel(sys.argv[1], "lib", "1", {{"lib.py": open("lib.py").read()}}, requires)
    """,
    "requires.txt": "",
    "lib.py": "VALUE = 1",
    "benchmarks/bench_x.py": reporting("lib.VALUE"),
    "paceline.toml": '[build]\ncommand = "python pack.py {wheel_dir}"\n',
}


@needs_compiler
def test_a_c_extension_is_built_for_each_side_and_cached_by_content(repo):
    repo.commit(COMPILED)
    repo.write({"core.c": EXTENSION.format(2)})
    first = repo.compare("main")
    assert seen(first) == (1, 2) and first.err.count("Building") == 2

    repo.commit({"README.md": "New words", "benchmarks/notes.txt": ""})
    second = repo.compare("HEAD~1", "HEAD")
    assert seen(second) == (1, 2) and "Building" not in second.err

    repo.write({"core.c": "#error it is broken"})
    broken = repo.compare("main")
    assert broken.code == 3 and "head (working tree) does not build" in broken.err
    assert (
        "it is broken"
        in Path(broken.err.split("output is in ")[1].split(". To change")[0]).read_text()
    )


@needs_compiler
@linux_only
@pytest.mark.long
def test_doctor_rebuilds_with_the_code_moved(repo):
    """The work's cost is made to depend on where its code lies."""
    address = "((long)value & 0xfff)"
    benchmark = """
        import os, paceline, lib
        FIRST = os.environ["FIRST"]
        if not os.path.exists(FIRST):
            open(FIRST, "w").write(str(lib.value()))
        size = 2000 if open(FIRST).read() == str(lib.value()) else 6000
        sensitive = paceline.benchmark(lambda: lambda: sum(range(size)))
        steady = paceline.benchmark(lambda: lambda: sum(range(2000)))
    """
    files = {"core.c": EXTENSION.format(address), "benchmarks/bench_x.py": benchmark}
    repo.commit({**COMPILED, **files, "paceline.toml": 'threshold = "50%"'})
    env = {"FIRST": str(repo.root.parent / "first")}
    repo.paceline("list", env=env)
    run = repo.paceline("doctor", env=env)
    assert list(run.report["suggested_thresholds"]) == ["bench_x.sensitive"]
    assert '"bench_x.sensitive" = { time = ' in run.out


@pytest.mark.long
@needs_compiler
def test_an_incremental_build_in_place_compiles_only_what_changed(repo, tmp_path):
    makefile = (
        "program: main.o value.o\n\tcc -o $@ $^\n"
        f"%.o: %.c\n\techo $< >> {tmp_path / 'compiled'}; git describe --always; cc -c $<\n"
    )
    repo.commit(
        {
            "Makefile": makefile,
            "main.c": "int value(void); int main(void) { return value(); }",
            "value.c": "int value(void) { return 1; }",
            "paceline.toml": '[build]\ncommand = "make"\nincremental = true',
            "benchmarks/bench_x.py": reporting("subprocess.call('./program')", "subprocess"),
        }
    )
    repo.write({"value.c": "int value(void) { return 2; }"})
    assert seen(repo.compare("main")) == (1, 2)
    (tmp_path / "compiled").unlink()
    repo.write({"value.c": "int value(void) { return 3; }"})
    assert seen(repo.compare("main")) == (1, 3)
    assert (tmp_path / "compiled").read_text().split() == ["value.c"]
    assert not (repo.root / "program").exists()


@pytest.mark.long
def test_an_incremental_wheel_build_shares_one_build_directory(repo):
    command = "echo 'VALUE += 10' >> kept; cat kept >> lib.py; python pack.py {wheel_dir}"
    config = f'[build]\ncommand = "{command}"\nincremental = true'
    repo.commit({**PACKED, "lib.py": "VALUE = 1\n", "paceline.toml": config})
    repo.write({"lib.py": "VALUE = 2\n"})
    assert seen(repo.compare("main")) == (11, 22)


@pytest.mark.long
def test_a_prebuilt_wheel_replaces_the_build_of_a_commit_but_not_of_edits(repo, tmp_path):
    fetch = f"fetch = 'cp {tmp_path}/wheels/{{commit}}/*.whl {{wheel_dir}}'"
    base = repo.commit({**PACKED, "paceline.toml": PACKED["paceline.toml"] + fetch})
    head = repo.commit({"lib.py": "VALUE = 2"})
    write_wheel(tmp_path / "wheels" / base, "lib", "1", {"lib.py": "VALUE = 100"})
    missing = repo.compare(base)
    assert seen(missing) == (100, 2) and "One wheel was fetched" in missing.out

    write_wheel(tmp_path / "wheels" / head, "lib", "1", {"lib.py": "VALUE = 200"})
    assert seen(repo.compare(base)) == (100, 200)
    repo.write({"lib.py": "VALUE = 3"})
    assert seen(repo.compare(base)) == (100, 3)


@pytest.mark.long
def test_dependencies_stay_at_bases_versions_unless_the_change_moves_them(repo, tmp_path):
    index = tmp_path / "index"
    env = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(index)}

    def release(version):
        for name in ("moved", "kept"):
            write_wheel(index, name, version, {f"{name}.py": f"VERSION = {version}"})

    probe = reporting("10 * moved.VERSION + kept.VERSION", "moved, kept")
    repo.commit({**PACKED, "requires.txt": "moved kept", "benchmarks/bench_x.py": probe})
    release(1)
    assert seen(repo.compare("main", "--full", env=env)) == (11, 11)
    release(2)
    repo.write({"requires.txt": "moved>=2 kept"})
    run = repo.compare("main", env=env)
    assert seen(run) == (11, 21) and "moved 1 → 2" in run.out
    assert not list(Path(sys.prefix).rglob("moved.py"))


def test_pure_python_whose_dependencies_are_present_is_not_built(repo):
    project = '[project]\nname = "lib"\nversion = "1"\ndependencies = ["click>=8"]'
    repo.commit(
        {
            "pyproject.toml": project,
            "lib.py": "VALUE = 1",
            "benchmarks/bench_x.py": reporting("lib.VALUE"),
        }
    )
    run = repo.compare("main", "--full")
    assert seen(run) == (1, 1) and not run.report["head"]["built"]
    assert "same files in the same environment" in run.out


@pytest.mark.long
def test_sources_beside_a_script_do_not_shadow_the_build(repo):
    command = "echo 'VALUE += 10' >> lib.py; python pack.py {wheel_dir}"
    config = f'[build]\ncommand = "{command}"\n[commands]\n"bench.probe" = "python main.py"'
    main = "import lib, paceline\npaceline.log_data('probe', 'seen', lib.VALUE, better='lower')"
    files = {"paceline.toml": config, "main.py": main, "lib.py": "VALUE = 1\n"}
    repo.commit({**PACKED, **files, "benchmarks/bench_x.py": ""})
    repo.write({"lib.py": "VALUE = 2\n"})
    assert seen(repo.compare("main")) == (11, 12)


@pytest.mark.long
def test_the_default_build_is_isolated_even_with_the_pip_that_python_comes_with(repo, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "env"], check=True)
    (next((tmp_path / "env").glob("[Ll]ib/**/site-packages")) / "stale_tool.py").touch()
    backend = """
        import importlib.util, zipfile
        def build_wheel(folder, *_, **__):
            with zipfile.ZipFile(f"{folder}/lib-1-py3-none-any.whl", "w") as wheel:
                wheel.writestr("lib.py", f"LEAKS = {int(bool(importlib.util.find_spec('stale_tool')))}")
                wheel.writestr("lib-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: lib\\nVersion: 1")
                wheel.writestr("lib-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
                wheel.writestr("lib-1.dist-info/RECORD", "lib.py,,")
            return "lib-1-py3-none-any.whl"
    """
    system = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    repo.commit(
        {
            "pyproject.toml": system + '[tool.paceline.build]\nmode = "always"\n',
            "backend.py": backend,
            "benchmarks/bench_x.py": reporting("1 + lib.LEAKS"),
        }
    )
    assert seen(repo.compare("main", "--full", "--python", tmp_path / "env")) == (1, 1)


def test_each_side_is_built_under_its_own_settings_and_reused_by_the_next_job(repo, tmp_path):
    """`kept` stands for an object that an incremental build does not make again."""
    command = "env; [ -f kept ] || echo VALUE = $USE_MKL + $EXTRA > kept; cp kept lib.py"
    build = f'command = "{command}"\nincremental = true\nignore_variables = ["FARM_*"]'
    config = f"[env]\nEXTRA = 10\n[build]\n{build}"
    repo.commit({"paceline.toml": config, "benchmarks/bench_x.py": reporting("lib.VALUE")})

    def job(number, head):
        env = {"FARM_JOB": str(number), "CI_JOB_ID": str(number), "HF_TOKEN": f"private-{number}"}
        return repo.compare("--base-env", "USE_MKL=1", "--head-env", f"USE_MKL={head}", env=env)

    assert seen(job(1, head=0)) == (11, 10)
    second = job(2, head=2)
    assert seen(second) == (11, 12) and "Using the cached build of base" in second.err
    assert "of these sources differs in the variable USE_MKL\n" in second.err
    files = (file for file in (tmp_path / "cache").rglob("*") if not file.is_symlink())
    assert not [file for file in files if file.is_file() and b"private-" in file.read_bytes()]


@pytest.mark.long
def test_sides_are_built_where_a_fetched_wheel_would_ignore_their_settings(repo, tmp_path):
    command = "echo VALUE = $USE_MKL > lib.py; python pack.py {wheel_dir}"
    fetch = f"cp {tmp_path}/wheels/{{commit}}/*.whl {{wheel_dir}}"
    config = f"[build]\ncommand = '{command}'\nfetch = '{fetch}'\nincremental = true"
    commit = repo.commit({**PACKED, "paceline.toml": config})
    write_wheel(tmp_path / "wheels" / commit, "lib", "1", {"lib.py": "VALUE = 100"})
    run = repo.compare("--base-env", "USE_MKL=1", "--head-env", "USE_MKL=2")
    assert seen(run) == (1, 2) and "build.fetch does not use USE_MKL" in run.err
