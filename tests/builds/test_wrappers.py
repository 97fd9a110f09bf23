"""A build through the compiler wrappers skips unchanged work, and equals a clean build."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from projects import Repo, linux_only

from paceline.builds.builder import Builder
from paceline.builds.cache_keys import BuildRequest
from paceline.builds.wrapper_program import plan_compilation
from paceline.builds.wrappers import wrapped_compilers
from paceline.config.build import Build
from paceline.config.settings import Config
from paceline.model.progress import Progress
from paceline.sources.projects import open_project
from paceline.sources.trees import Tree, working_tree
from paceline.system.interpreter import Interpreter, describe_interpreter
from paceline.system.workspace import open_workspace


def needs(*programs):
    return pytest.mark.skipif(not all(map(shutil.which, programs)), reason=f"needs {programs}")


pytestmark = [linux_only, needs("cc", "nm")]

MAIN = '#include "value.h"\nint main(void) { return VALUE; }\n'
BUILD = "cc -g -Ifirst -Isecond -MD -c main.c && cc main.o -o program"
FUNCTIONS = "".join(f"int probe_{n}(int x) {{ return x * OWN + {n}; }}\n" for n in range(4))


class Shell:
    """Runs commands in fresh copies of some files, with the wrappers and a `cc` that logs calls."""

    def __init__(self, folder):
        self.folder, self.log = folder, folder / "calls"
        script = f'#!/bin/sh\necho " $* " >> {self.log}\nexec {shutil.which("cc")} "$@"\n'
        Repo(folder, init=False).write({"bin/cc": script})
        (folder / "bin/cc").chmod(0o755)

    def run(self, files, line, place="build", conditions=None, **settings):
        self.root = self.folder / place / "tree"
        shutil.rmtree(self.root, ignore_errors=True)
        Repo(self.root, init=False).write(files)
        for name in files:
            os.utime(self.root / name, (1e9, 1e9))  # so dates cannot show an edit
        self.log.write_text("")
        tree = Tree("head", "", self.root, "", self.root, Config(), None)
        request = BuildRequest(tree, Build(**settings), Interpreter("", "", ""), {}, True)
        env = {**os.environ, "PATH": f"{self.folder / 'bin'}:{os.environ['PATH']}"}
        with (
            open_workspace() as workspace,
            wrapped_compilers(
                request, conditions or {}, env, self.root.parent, None, workspace
            ) as added,
        ):
            options = {"cwd": self.root, "env": env | added, "capture_output": True, "text": True}
            return subprocess.run(line, shell=True, **options)

    def value(self, files, build=BUILD, **options):
        """Return the exit status of the built program, and how many files were compiled."""
        done = self.run(files, build, **options)
        assert done.returncode == 0, done.stderr
        return subprocess.call(self.root / "program"), self.log.read_text().count(" -c ")


@pytest.fixture
def shell(tmp_path, isolated):
    return Shell(tmp_path)


def offsets(binary):
    """Return where each function called `probe_*` starts within its cache line."""
    lines = subprocess.check_output(["nm", binary], text=True).splitlines()
    return [int(line.split()[0], 16) % 64 for line in lines if " probe_" in line]


def test_a_file_is_compiled_again_exactly_if_something_that_it_depends_on_changed(shell):
    files = {"main.c": MAIN, "second/value.h": "#ifndef VALUE\n#define VALUE 1\n#endif\n"}
    assert shell.value(files) == (1, 1)
    clean = {name: (shell.root / name).read_bytes() for name in ("program", "main.d")}
    assert shell.value({**files, "other.py": ""}) == (1, 0)
    assert clean == {name: (shell.root / name).read_bytes() for name in clean}
    assert clean["main.d"].startswith(b"main.o: main.c")

    assert shell.value({**files, "second/value.h": "#define VALUE 2\n"}) == (2, 1)
    assert shell.value({**files, "first/value.h": "#define VALUE 3\n"}) == (3, 1)
    assert shell.value(files, BUILD.replace("-g", "-g -DVALUE=4")) == (4, 1)
    assert shell.value(files, conditions={"the compiler cc": "another"}) == (1, 1)
    assert shell.value(files) == (1, 0)
    assert "value.h" in shell.run({"main.c": MAIN}, BUILD).stderr


def test_a_file_that_only_the_assembler_reads_is_never_stale(shell):
    main = 'asm(".data; v: .incbin \\"data\\"; .text"); extern char v; int main() { return v; }'
    assert shell.value({"main.c": main, "data": "A"})[0] == ord("A")
    assert shell.value({"main.c": main, "data": "B"})[0] == ord("B")


def test_warnings_are_repeated_and_a_damaged_result_is_made_again(shell, tmp_path):
    files = {"main.c": MAIN, "value.h": "#define VALUE 256 + 5\nchar c = 999;\n"}
    first = shell.run(files, BUILD).stderr
    assert "warning" in first and shell.run(files, BUILD).stderr == first
    [result] = tmp_path.glob("cache/objects/*/results/*")
    result.write_bytes(result.read_bytes()[:-20])
    assert shell.value(files) == (5, 1)


def test_results_that_no_recent_build_used_are_removed(shell, tmp_path):
    shell.value({"main.c": MAIN, "value.h": "#define VALUE 1"})
    [result] = tmp_path.glob("cache/objects/*/results/*")
    shell.run({}, "true")
    assert result.exists()
    os.utime(result, (1e9, 1e9))
    shell.run({}, "true")
    assert not result.exists()


def test_builds_in_place_share_results_unless_these_hold_their_path(shell):
    files = {"main.c": MAIN, "value.h": "#define VALUE 1"}
    build = BUILD.replace("main.c", "$PWD/main.c")
    assert shell.value(files, build, place="x", command="make") == (1, 1)
    program = (shell.root / "program").read_bytes()
    assert shell.value(files, build, place="y", command="make") == (1, 0)
    assert (shell.root / "program").read_bytes() == program

    for path in ("__FILE__", "__builtin_FILE()"):
        files["value.h"] = f"#define VALUE {path}[{len(str(shell.folder)) + 1}]"
        for place in "xy":
            assert shell.value(files, build, place=place, command="make")[0] == ord(place)


@pytest.mark.parametrize(
    "more",
    [
        "-fprofile-use",
        "--coverage",
        "-gsplit-dwarf",
        "@flags",
        "-specs=x",
        "-Wp,-MD,x",
        "b.c",
        "-S",
    ],
)
def test_a_call_that_may_use_other_files_is_not_cached(more):
    plain = ["-O2", "-Wall", "-fPIC", "-I", "include", "-c", "a.c", "-o", "a.o"]
    assert plan_compilation(plain) and not plan_compilation([*plain, more])


def test_a_wrapper_that_starts_the_next_compiler_on_path_does_not_loop(shell, tmp_path):
    (tmp_path / "bin/cc").write_text(f'#!/bin/sh\nPATH=${{PATH#{tmp_path}/bin:}} exec cc "$@"')
    assert shell.value({"main.c": MAIN, "value.h": "#define VALUE 7"})[0] == 7


def test_a_wheels_libraries_keep_their_symbols(shell):
    build = "cc -DOWN=3 -shared -s a.c -o a.so && strip a.so"
    shell.run({"a.c": FUNCTIONS}, build)
    assert offsets(shell.root / "a.so") == [0] * 4
    shell.run({"a.c": FUNCTIONS}, build, wrap_compilers=False)
    assert offsets(shell.root / "a.so") == []


@needs("cmake", "make")
@pytest.mark.parametrize("compiler", ["", f"-DCMAKE_C_COMPILER={shutil.which('cc')}"])
def test_cmake_aligns_functions_and_keeps_the_projects_flags(shell, compiler):
    lists = """
        cmake_minimum_required(VERSION 3.17)
        set(CMAKE_C_COMPILER_WORKS 1)
        project(a C)
        set(CMAKE_C_FLAGS "-O2 -DOWN=3")
        add_library(a MODULE a.c)
    """
    done = shell.run({"a.c": FUNCTIONS, "CMakeLists.txt": lists}, f"cmake {compiler} . && make")
    assert done.returncode == 0, done.stderr
    assert offsets(shell.root / "liba.so") == [0] * 4


@needs("cargo")
@pytest.mark.parametrize("align", [True, False])
@pytest.mark.long
def test_cargo_aligns_functions_and_keeps_the_projects_flags(shell, align):
    function = '#[cfg(own)] #[no_mangle] pub extern "C" fn probe_N(x: i32) -> i32 { x * 3 + N }\n'
    files = {
        "Cargo.toml": '[package]\nname = "a"\nversion = "1.0.0"\n[lib]\ncrate-type = ["cdylib"]',
        ".cargo/config.toml": '[build]\nrustflags = ["--cfg", "own"]',
        "src/lib.rs": "".join(function.replace("N", str(n)) for n in range(4)),
    }
    done = shell.run(files, "cargo build --offline --release", align=align)
    assert done.returncode == 0, done.stderr
    found = offsets(shell.root / "target/release/liba.so")
    assert len(found) == 4 and (found == [0] * 4) == align


@pytest.mark.long
def test_a_meson_and_cython_wheel_is_reproducible_and_follows_undeclared_inputs(repo, tmp_path):
    system = '[build-system]\nrequires = ["meson-python", "cython"]\nbuild-backend = "mesonpy"\n'
    meson = """
        project('lib', 'c', 'cython', version: '1')
        py = import('python').find_installation(pure: false)
        py.extension_module('core', ['core.pyx', 'a.c'], c_args: ['-g', '-DOWN=3'], install: true)
        py.install_sources('lib.py')
    """
    repo.commit({"pyproject.toml": system, "meson.build": meson, "a.c": FUNCTIONS, "lib.py": ""})

    def build(files):
        repo.write(files)
        with open_workspace() as workspace:
            tree = working_tree(open_project(repo.root, True), "head", workspace)
            request = BuildRequest(tree, Build(), describe_interpreter(sys.executable), {}, True)
            built = Builder(request, workspace, Progress()).build(None)
        [library] = built.environment.site.glob("core.*.so")
        assert offsets(library) == [0] * 4
        value = subprocess.check_output([built.environment.python, "-c", "import core"])
        with zipfile.ZipFile(built.wheel) as wheel:
            return int(value), wheel.read(library.name)

    def results():
        return {file: file.stat().st_ino for file in tmp_path.glob("cache/objects/*/results/*")}

    first = build({"core.pyx": 'include "value.pxi"\nprint(V)', "value.pxi": "V = 1"})
    saved = results()
    assert first[0] == 1 and build({"lib.py": "X = 1"}) == first and results() == saved
    assert build({"value.pxi": "V = 258"})[0] == 258
    # Cython looked for this file before, and did not find it.
    assert build({"core.pxd": "cdef unsigned char V"})[0] == 2
