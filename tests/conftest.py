import os
import re
import shutil

import pytest
from hypothesis import settings
from projects import BENCHMARKS, FAST, Repo, works

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


# Variables of the caller that change what git, Python, Paceline or a service's client does.
CALLERS_SETTINGS = re.compile(
    r"(GIT|GITHUB|GITLAB|CI|CHANGE|JENKINS|PACELINE|RAY|AWS|OMP|MKL|OPENBLAS|XDG|LC)_.*"
    r"|CI|EMAIL|BUILD_URL|VIRTUAL_ENV|CONDA_PREFIX|FORCE_COLOR|NO_COLOR|COLUMNS|LINES|TZ"
    r"|PYTHON(PATH|HASHSEED|WARNINGS|OPTIMIZE|IOENCODING|UTF8|SAFEPATH|DEVMODE)"
)
NEEDED_BY_TESTS = {"PACELINE_TEST_ENVS", "GIT_EXEC_PATH", "GIT_SSL_CAINFO"}
GIT_SETTINGS = (
    "[user]\nname = Test\nemail = test@example.invalid\n[protocol.file]\nallow = always\n"
)

# The folders and files below tests/ that `make check` leaves out.
END_TO_END = (
    "cli/",
    "notify/",
    "suites/",
    "report/test_html.py",
    "site/test_commands.py",
    "site/test_odd_values.py",
    "site/test_pages.py",
    "store/test_bucket.py",
    "store/test_git_branch.py",
    "system/test_targets.py",
)


def pytest_itemcollected(item):
    if item.nodeid.removeprefix("tests/").startswith(END_TO_END):
        item.add_marker(pytest.mark.end_to_end)


def use_own_git_settings_and_cache(patch, folder):
    (folder / "gitconfig").write_text(GIT_SETTINGS)
    patch.setenv("GIT_CONFIG_GLOBAL", str(folder / "gitconfig"))
    patch.setenv("PACELINE_CACHE", str(folder / "cache"))


@pytest.fixture(scope="session", autouse=True)
def clean_environment(tmp_path_factory):
    """Give the tests the same environment, whoever runs them."""
    with pytest.MonkeyPatch.context() as patch:
        for name in set(filter(CALLERS_SETTINGS.fullmatch, os.environ)) - NEEDED_BY_TESTS:
            patch.delenv(name)
        patch.setenv("LANG", "C.UTF-8")
        patch.setenv("GIT_CONFIG_NOSYSTEM", "1")
        use_own_git_settings_and_cache(patch, tmp_path_factory.mktemp("settings"))
        # With a shared lock, the processes of `pytest -n` would wait for each other and real jobs.
        patch.setenv("PACELINE_LOCK", str(tmp_path_factory.mktemp("lock")))
        for name in ("no_proxy", "NO_PROXY"):
            patch.setenv(name, f"localhost,127.0.0.1,::1,{os.environ.get(name, '')}".rstrip(","))
        yield


@pytest.fixture
def isolated(tmp_path, monkeypatch):
    """Give one test an empty cache, and git settings that it may change."""
    use_own_git_settings_and_cache(monkeypatch, tmp_path)


@pytest.fixture
def repo(tmp_path, isolated):
    return Repo(tmp_path / "project")


@pytest.fixture
def library(repo):
    repo.commit({"lib.py": FAST, "benchmarks/bench_lib.py": BENCHMARKS})
    return repo


@pytest.fixture
def perf(tmp_path):
    record = (
        shutil.which("perf"),
        "record",
        "-N",
        "-e",
        "cpu-clock",
        "-o",
        tmp_path / "data",
        "true",
    )
    if not (works(*record) and shutil.which("cc") and shutil.which("objdump")):
        pytest.skip("needs cc, objdump, and a perf that may record")


@pytest.fixture
def refused(tmp_path):
    """Both profilers answer as they do where they are not allowed."""
    for name in ("perf", "py-spy"):
        (tmp_path / name).write_text("#!/bin/sh\necho 'Error: Permission denied' >&2\nexit 1\n")
        (tmp_path / name).chmod(0o755)
    return {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
