"""What does and does not make a cached build unfit."""

import os
import shutil
import sys

import pytest
from projects import linux_only, write_wheel

from paceline.builds import python_packages
from paceline.builds.cache_keys import BuildRequest, affects_build, reason_to_rebuild, sources_key
from paceline.builds.step_runner import StepRunner
from paceline.builds.toolchain import identify_tools
from paceline.builds.variables import build_environment, relevant_variables
from paceline.config.build import Build
from paceline.config.settings import Config
from paceline.sources.trees import Tree
from paceline.system.interpreter import Interpreter, describe_interpreter
from paceline.system.workspace import open_workspace

PER_JOB = {
    "github": "GITHUB_RUN_ID GITHUB_SHA GITHUB_OUTPUT RUNNER_NAME RUNNER_TRACKING_ID INVOCATION_ID "
    "JOURNAL_STREAM SYSTEMD_EXEC_PID ACTIONS_ID_TOKEN_REQUEST_URL ImageVersion",
    "gitlab": "CI_JOB_ID CI_PIPELINE_IID CI_COMMIT_MESSAGE CI_MERGE_REQUEST_TITLE CI_CONCURRENT_ID "
    "CI_RUNNER_SHORT_TOKEN CI_PROJECT_DIR CI_OPEN_MERGE_REQUESTS GITLAB_USER_LOGIN HOSTNAME",
    "jenkins": "BUILD_NUMBER BUILD_TAG JOB_NAME EXECUTOR_NUMBER JENKINS_NODE_COOKIE WORKSPACE "
    "RUN_TESTS_DISPLAY_URL CHANGE_ID GIT_COMMIT GIT_PREVIOUS_SUCCESSFUL_COMMIT HUDSON_COOKIE",
    "shell": "_ OLDPWD SHLVL TERM COLUMNS TMUX_PANE SSH_AUTH_SOCK XDG_SESSION_ID https_proxy",
    "secrets": "HF_TOKEN AWS_SECRET_ACCESS_KEY AWS_ACCESS_KEY_ID DB_PASSWORD OPENAI_API_KEY",
}


@pytest.fixture
def workspace(isolated):
    with open_workspace() as opened:
        yield opened


def differing(before, after):
    return sorted({name for name, _ in before.items() ^ after.items()})


@pytest.mark.parametrize("kind", PER_JOB)
def test_what_changes_from_job_to_job_does_not_count(kind):
    assert relevant_variables(dict.fromkeys(PER_JOB[kind].split(), "4711"), (), Build()) == {}


def test_every_other_variable_counts_even_if_it_resembles_those():
    names = "USE_MKL BUILD_TYPE CI_FAST CHANGE_ABI GIT_TAG USE_TOKENIZER WITH_JWT SORT_KEY DEBUG"
    env = dict.fromkeys(names.split(), "1") | {"EMPTY": ""}
    assert relevant_variables(env, (), Build()) == env


def test_the_users_lists_and_own_settings_go_over_the_built_in_list():
    env = dict.fromkeys(["BUILD_NUMBER", "JOB_NAME", "FARM_ID", "FARM_ARCH", "THREADS"], "7")
    build = Build(variables=("BUILD_NUMBER", "FARM_ARCH"), ignore_variables=("FARM_*", "THREADS"))
    counted = relevant_variables(env, ["JOB_NAME", "THREADS"], build)
    assert [*counted] == ["BUILD_NUMBER", "JOB_NAME", "FARM_ARCH"]


def test_a_jobs_credential_and_jobserver_are_no_part_of_a_value():
    env = {
        "PIP_INDEX_URL": "https://job:4711@example.invalid/simple",
        "MAKEFLAGS": "-j2 --jobserver-auth=fifo:/tmp/GMfifo4711 -- OPT=3",
    }
    assert relevant_variables(env, (), Build()) == {
        "PIP_INDEX_URL": "https://example.invalid/simple",
        "MAKEFLAGS": "-j2 -- OPT=3",
    }


def test_a_build_gets_the_sides_settings_and_still_finds_its_tools():
    inherited = {"PATH": "tools", "PYTHONPATH": "checkout", "A": "1", "GITHUB_TOKEN": "secret"}
    env = build_environment(inherited, {"PATH": "own", "A": "2"}, Build(align=False))
    assert env == {"PATH": f"own{os.pathsep}tools", "A": "2"}
    assert "PYTHONPATH" in build_environment(inherited, {}, Build(variables=("PYTHONPATH",)))


def write_files(folder, files):
    """Those that start with `#!` are programs, and `@` stands for the folder."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text.replace("@/", f"{folder}/"))
        (folder / name).chmod(0o755 if text.startswith("#!") else 0o644)


SH = "#!/bin/sh\n"
TOOLS = {
    "first/cc": SH + "# as ccache does, it starts the next cc on PATH",
    "second/cc": SH + "echo 1",
    "second/c++": SH + "exec @/opt/real++",
    "opt/real++": SH + "true 1",
    "second/rustc": SH + "read -r chosen < @/default; echo $chosen",
    "default": "1",
    "second/gcc": SH + 'case $1 in --version) echo Free Software Foundation;; *) echo "${0%/*}/../libexec/cc1";; esac',
    "libexec/cc1": SH + "true 1",
    "second/protoc": SH + "true 1",
    "opt/fortran": SH + "true 1",
    "opt/build.sh": "true 1",
    "opt/build.log": "1",
    "opt/toolchain.cmake": "1",
    "mkl/include/mkl/blas.h": "1",
    "libs/libblas.so.3": "1",
    ".cargo/config.toml": "1",
}  # fmt: skip


@linux_only
@pytest.mark.parametrize(
    ("replaced", "blamed"),
    [
        ("second/cc", "the program cc"),
        ("opt/real++", "the program c++"),
        ("default", "the compiler rustc"),
        ("libexec/cc1", "the compiler gcc"),
        ("second/protoc", "the program protoc"),
        ("opt/fortran", "the file @/opt/fortran"),
        ("opt/build.sh", "the file @/opt/build.sh"),
        ("opt/toolchain.cmake", "the file @/opt/toolchain.cmake"),
        ("mkl/include/mkl/blas.h", "the folder @/mkl"),
        ("libs/libblas.so.3", "the folder @/libs"),
        (".cargo/config.toml", "the file ~/.cargo/config.toml"),
        ("opt/build.log", None),
    ],
)
def test_a_tool_that_is_replaced_in_place_is_noticed(tmp_path, workspace, replaced, blamed):
    top = tmp_path / "machine"
    env = {"PATH": f"{top}/first:{top}/second", "HOME": str(top), "OPT": f"{top}/opt"}
    texts = [
        f"sh $OPT/build.sh >> {top}/opt/build.log",
        f"ccache {top}/opt/fortran",
        f"-DCMAKE_TOOLCHAIN_FILE={top}/opt/toolchain.cmake -L{top}/libs",
        f"{top}/mkl",
    ]
    write_files(top, TOOLS)
    before = identify_tools(env, texts, True, top, workspace)
    write_files(top, TOOLS | {replaced: TOOLS[replaced].replace("1", "2")})
    after = identify_tools(env, texts, True, top, workspace)
    assert differing(before, after) == ([blamed.replace("@", str(top))] if blamed else [])


@linux_only
def test_equal_tools_in_another_jobs_folder_are_the_same(tmp_path, workspace):
    found = []
    for job in (tmp_path / "PR-1", tmp_path / "PR-22"):
        write_files(job, {"bin/cython": "#!@/bin/python\n", "bin/python": SH})
        found.append(identify_tools({"PATH": f"{job}/bin"}, [], True, job, workspace))
    assert found[0] == found[1] and len(found[0]) == 2


@linux_only
def test_without_every_program_only_build_tools_and_named_ones_count(tmp_path, workspace):
    write_files(tmp_path, {f"bin/{name}": SH for name in ("ninja", "protoc", "htop")})
    found = identify_tools({"PATH": f"{tmp_path}/bin"}, ["protoc x"], False, tmp_path, workspace)
    assert sorted(found) == ["the program ninja", "the program protoc"]


def test_another_build_of_one_version_of_a_package_is_noticed(tmp_path):
    def installed(content, script):
        record = f"blas/core.so,sha256={content},9\n../../../bin/blas,sha256={script},9\n"
        files = {"blas-1.dist-info/METADATA": "Name: blas\nVersion: 1", "loose.py": content}
        write_files(tmp_path / "under-packages", {**files, "blas-1.dist-info/RECORD": record})
        write_files(tmp_path / "site", {"loose.py": content, "layer.pth": "../under-packages"})
        return python_packages.identify_installed(Interpreter("", "", "", (f"{tmp_path}/site",)))

    first = installed("open", "job-1")
    assert installed("open", "job-2") == first
    assert differing(first, installed("mkl", "job-1")) == [
        "the module loose.py",
        "the package blas",
    ]


def test_a_new_release_of_a_build_requirement_is_noticed(tmp_path, isolated):
    index, interpreter = tmp_path / "index", describe_interpreter(sys.executable)
    env = {**os.environ, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(index)}
    write_files(tmp_path, {"pyproject.toml": '[build-system]\nrequires = ["codegen"]'})
    wanted = python_packages.isolated_requirements(tmp_path, Build())

    def resolved():
        with open_workspace() as workspace:
            steps = StepRunner(workspace, "head", env, 600)
            return python_packages.identify_downloads(wanted, True, interpreter, steps, workspace)

    for version in ("1", "2"):
        write_wheel(index, "codegen", version, {})
        assert resolved() == {"the build requirement codegen": version}
    shutil.rmtree(index)
    assert resolved() == {"the build requirement codegen": "2"}
    for command, expected in [
        ("python -m build -o {wheel_dir}", ("codegen",)),
        ("pip wheel --no-build-isolation -w {wheel_dir} .", ()),
        ("make", ()),
    ]:
        assert python_packages.isolated_requirements(tmp_path, Build(command=command)) == expected


def test_a_file_that_looks_like_a_report_or_documentation_counts_if_the_build_uses_it(tmp_path):
    names = ["result.json", "flags.txt", "CMakeLists.txt", "docs/index.md", "docs/make_table.py"]
    tree = Tree("head", "", tmp_path, "", tmp_path, Config(), None, untracked=frozenset(names))
    build = Build(command="python docs/make_table.py && cc @flags.txt")
    request = BuildRequest(tree, build, Interpreter("", "", ""), {}, True)
    counted = [name for name in names if affects_build(name, request)]
    assert counted == ["flags.txt", "CMakeLists.txt", "docs/make_table.py"]


@pytest.mark.parametrize(
    ("command", "keys"),
    [("make", 1), ("make V={commit}", 2), ("export ASV_COMMIT={commit} && make", 1)],
)
def test_the_commit_counts_only_where_the_command_uses_it(tmp_path, command, keys):
    trees = (Tree("head", "", tmp_path, "", tmp_path, Config(), commit) for commit in "ab")
    how = Build(command=command), Interpreter("", "", ""), {}, True
    assert len({sources_key(BuildRequest(tree, *how)) for tree in trees}) == keys


def test_the_reason_names_at_most_three_differences():
    assert reason_to_rebuild([]) == ""
    assert reason_to_rebuild(["a"]).endswith(" differs in a")
    assert reason_to_rebuild([*"abcde"]).endswith(" differs in a, b, c and 2 more")
