import shutil

import pytest
from projects import Repo, make_environment, reporting, seen

PROBE = {"benchmarks/bench_x.py": reporting("lib.VALUE")}


def everything_in(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def test_the_working_tree_is_measured_and_nothing_of_the_users_is_touched(repo):
    repo.commit({**PROBE, "lib.py": "VALUE = 1", "gone.py": "", ".gitignore": "ignored.py"})
    repo.write({"lib.py": "VALUE = 100"})
    repo.git("stash")
    repo.write({"lib.py": "VALUE = 200"})
    repo.git("add", "lib.py")
    unstaged = "import os\nfrom untracked import VALUE\nassert not {'gone.py', 'ignored.py'} & {*os.listdir()}"
    repo.write({"lib.py": unstaged, "untracked.py": "VALUE = 3", "ignored.py": "", "gone.py": None})
    before = everything_in(repo.root)
    assert seen(repo.compare("HEAD", cwd="benchmarks")) == (1, 3)
    assert everything_in(repo.root) == before


@pytest.fixture
def forked(repo):
    """`feature` left `main` at value 2, and both have moved on."""
    repo.commit({**PROBE, "lib.py": "VALUE = 1"})
    repo.commit({"lib.py": "VALUE = 2"})
    repo.git("checkout", "-b", "feature")
    repo.commit({"lib.py": "VALUE = 3"}, "Slow\n\nPaceline-Accept: probe:seen")
    repo.commit({"lib.py": "VALUE = 4"})
    repo.git("checkout", "main")
    repo.commit({"lib.py": "VALUE = 5"})
    repo.git("tag", "--annotate", "--message=Release", "v1")
    return repo


def test_a_branch_means_its_merge_base_and_a_tag_means_itself(forked):
    assert seen(forked.compare("main", "feature")) == (2, 4)
    assert seen(forked.compare("v1", "feature")) == (5, 4)


@pytest.mark.parametrize(
    ("base", "value"), [("main", 2), ("origin/main", 2), ("HEAD~2", 2), ("v1", 5)]
)
@pytest.mark.long
def test_a_shallow_detached_clone_fetches_what_it_lacks(forked, tmp_path, base, value):
    clone = forked.clone(tmp_path / "ci", "--depth=1", "--branch=feature", "--no-tags")
    clone.git("checkout", "--detach")
    run = clone.compare(base)
    assert seen(run) == (value, 4)
    assert run.code == 0, "the trailer two commits back was not seen"


def test_partial_and_sparse_clones_get_whole_sides(repo, tmp_path):
    repo.commit({**PROBE, "lib/__init__.py": "VALUE = 1"})
    repo.commit({"lib/__init__.py": "VALUE = 2"})
    repo.git("config", "uploadpack.allowFilter", "true")
    clone = repo.clone(tmp_path / "ci", "--filter=blob:none")
    clone.git("sparse-checkout", "set", "benchmarks")
    assert seen(clone.compare("HEAD~1")) == (1, 2)


@pytest.mark.long
@pytest.mark.parametrize("state", ["checked out", "edited", "deinitialised", "never fetched"])
def test_each_side_gets_its_own_commit_of_a_submodule(repo, tmp_path, state):
    inner = Repo(tmp_path / "inner")
    inner.commit({"__init__.py": "VALUE = 1"})
    repo.git("submodule", "add", "../inner", "lib")
    repo.commit(PROBE)
    inner.commit({"__init__.py": "VALUE = 2"})
    repo.git("submodule", "update", "--remote")
    repo.commit({})
    if state == "edited":
        repo.write({"lib/__init__.py": "VALUE = 3"})
    elif state == "deinitialised":
        repo.git("submodule", "deinit", "lib")
        shutil.rmtree(inner.root / ".git")
    elif state == "never fetched":
        repo = repo.clone(tmp_path / "ci")
    assert seen(repo.compare("HEAD~1")) == (1, 3 if state == "edited" else 2)


HOOK = """
import importlib.util, sys
class Finder:
    def find_spec(self, name, path=None, target=None):
        file = {{"lib": "__init__.py", "lib.core": "core.py"}}.get(name)
        return file and importlib.util.spec_from_file_location(name, {source!r} + "/lib/" + file)
sys.meta_path.insert(0, Finder())
"""


@pytest.mark.parametrize("folder", [".", "src", "some/odd/place"])
@pytest.mark.parametrize("install", ["path file", "import hook", "PYTHONPATH"])
def test_an_editable_install_cannot_make_both_sides_the_same(repo, tmp_path, folder, install):
    source = str(repo.root / folder)
    site = {
        "path file": {"lib.pth": source},
        "import hook": {"lib.pth": "import lib_hook", "lib_hook.py": HOOK.format(source=source)},
    }
    make_environment(tmp_path / "env", site.get(install))
    child = "int(subprocess.check_output([sys.executable, '-c', 'import lib; print(lib.VALUE)'], cwd='/'))"
    repo.commit(
        {
            "benchmarks/bench_x.py": reporting(f"10 * lib.VALUE + {child}", "lib, subprocess, sys"),
            f"{folder}/lib/__init__.py": "from lib.core import VALUE",
            f"{folder}/lib/core.py": "VALUE = 1",
        }
    )
    repo.write({f"{folder}/lib/core.py": "VALUE = 2"})
    env = {"PYTHONPATH": source} if install == "PYTHONPATH" else {}
    assert seen(repo.compare("main", env={**env, "VIRTUAL_ENV": str(tmp_path / "env")})) == (11, 22)


def test_an_installed_copy_does_not_stand_in_for_a_package_that_base_lacks(repo, tmp_path):
    make_environment(tmp_path / "env", {"lib.py": "VALUE = 9"})
    repo.commit({})
    repo.write({**PROBE, "lib.py": "VALUE = 2"})
    assert repo.compare("main", "--python", tmp_path / "env").verdicts() == {"probe": "added"}


def test_code_loaded_from_the_users_checkout_stops_the_run(repo):
    load = (
        "import importlib.util as u, sys\n"
        f"spec = u.spec_from_file_location('lib', {str(repo.root / 'lib.py')!r})\n"
        "sys.modules['lib'] = u.module_from_spec(spec); spec.loader.exec_module(sys.modules['lib'])\n"
    )
    repo.commit({"benchmarks/bench_x.py": load + reporting("lib.VALUE"), "lib.py": "VALUE = 1"})
    run = repo.compare("main", "--full")
    assert run.code == 3 and "not that side's own code" in run.err


def test_a_project_below_the_top_with_shared_data(repo):
    probe = reporting("lib.VALUE + int(open('data/n').read())")
    config = '[tool.paceline]\nshare = ["data"]\nbenchmarks = "tests/perf"'
    files = {"tests/perf/bench_x.py": probe, "lib.py": "VALUE = 1", "pyproject.toml": config}
    repo.commit({".gitignore": "data", **{f"part/{name}": text for name, text in files.items()}})
    repo.write({"part/data/n": "10", "part/lib.py": "VALUE = 2"})
    assert seen(repo.compare("main", cwd="part")) == (11, 12)
    assert (repo.root / "part/data/n").exists()


def test_two_environments_need_no_git(tmp_path, isolated):
    folder = Repo(tmp_path / "plain", init=False)
    folder.write(PROBE)
    for name, value in (("old", 1), ("new", 2)):
        metadata = {f"lib-{value}.dist-info/METADATA": f"Name: lib\nVersion: {value}"}
        make_environment(folder.root / name, {"lib.py": f"VALUE = {value}", **metadata})
    run = folder.compare("--base-python", "old", "--head-python", "new")
    assert seen(run) == (1, 2)
    assert "lib 1 → 2" in run.out
    assert "not in a git repository" in folder.compare("main").only_line()


def test_two_installed_releases_are_not_shadowed_by_the_projects_sources(repo, tmp_path):
    repo.commit({**PROBE, "lib/__init__.py": "VALUE = 9"})
    for value in (1, 2):
        files = {
            "lib/__init__.py": f"VALUE = {value}",
            f"lib-{value}.dist-info/METADATA": f"Name: lib\nVersion: {value}",
            f"lib-{value}.dist-info/RECORD": f"lib/__init__.py,sha256={value},9",
        }
        make_environment(tmp_path / f"env{value}", files)
    run = repo.compare("--base-python", tmp_path / "env1", "--head-python", tmp_path / "env2")
    assert seen(run) == (1, 2)


def test_two_settings_on_top_of_the_users_own(repo):
    repo.commit(
        {"benchmarks/bench_x.py": reporting("int(os.environ['A'] + os.environ['B'])", "os")}
    )
    flags = ("--base-env", "B=1", "--head-env", "B=2", "--head-env", "API_TOKEN=hidden")
    run = repo.compare(*flags, env={"A": "7"})
    assert seen(run) == (71, 72)
    assert "hidden" not in run.out + str(run.report)


def test_a_command_that_names_the_checkout_runs_each_sides_copy(repo):
    main = "import paceline\npaceline.log_data('probe', 'seen', {}, better='lower')"
    config = f"[commands]\n'bench.probe' = 'python {repo.root}/main.py'"
    repo.commit({"paceline.toml": config, "main.py": main.format(1)})
    repo.write({"main.py": main.format(2)})
    assert seen(repo.compare("main")) == (1, 2)


@pytest.mark.parametrize("known_by", ["name", "origin"])
def test_a_plain_install_of_an_unusual_layout_is_not_what_the_sides_import(
    repo, tmp_path, known_by
):
    files = {"lib/__init__.py": "VALUE = 9", "my_lib-1.dist-info/RECORD": "lib/__init__.py,,"}
    if known_by == "origin":
        files["my_lib-1.dist-info/direct_url.json"] = (
            f'{{"url": "{(repo.root / "libs").as_uri()}"}}'
        )
    else:
        repo.write({"setup.py": "setup(name='my-lib', package_dir={'': 'libs/code'})"})
    make_environment(tmp_path / "env", files)
    repo.commit({**PROBE, "libs/code/lib/__init__.py": "VALUE = 1"})
    repo.write({"libs/code/lib/__init__.py": "VALUE = 2"})
    assert seen(repo.compare("main", "--python", tmp_path / "env")) == (1, 2)


def test_source_is_checked_and_applies_to_a_base_that_lacks_it(repo):
    repo.commit({**PROBE, "code/lib.py": "VALUE = 1"})
    repo.write({"code/lib.py": "VALUE = 2", "paceline.toml": 'source = "cod"'})
    assert "did you mean 'code'" in repo.compare("main").only_line()
    repo.write({"paceline.toml": 'source = "code"'})
    assert seen(repo.compare("main")) == (1, 2)


@pytest.mark.long
@pytest.mark.parametrize(
    "command",
    [
        "run = 'PYTHONPATH=. {python} run.py'",
        "run = 'python run.py'\nenv.PYTHONPATH = '.'",
        "run = 'sh run.sh'",
    ],
)
def test_a_command_that_sets_pythonpath_keeps_the_guard(repo, tmp_path, command):
    make_environment(tmp_path / "env", {"lib.pth": str(repo.root / "src")})
    files = {
        "paceline.toml": f"[commands.'bench.probe']\n{command}",
        "run.py": "import lib, paceline\npaceline.log_data('probe', 'seen', lib.VALUE, better='lower')",
        "run.sh": "export PYTHONPATH=.\npython run.py",
    }
    repo.commit({**files, "src/lib.py": "VALUE = 1"})
    repo.write({"src/lib.py": "VALUE = 2"})
    assert seen(repo.compare("main", "--python", tmp_path / "env")) == (1, 2)


def test_a_shared_binary_cannot_stand_in_for_changed_sources(repo):
    repo.commit({**PROBE, "k.c": "1", ".gitignore": "*.so", "paceline.toml": 'share = "libk.so"'})
    repo.write({"libk.so": "", "k.c": "2"})
    run = repo.compare("main")
    assert run.code == 3 and "set build.command" in run.only_line()
