import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from projects import Repo

from paceline.cases.definitions import Definitions
from paceline.cases.file_filter import files_to_import
from paceline.config.asv import parse_commented_json
from paceline.config.build import Build
from paceline.config.settings import load_config
from paceline.model.errors import UsageError
from paceline.model.name_filter import NameFilter
from paceline.sources.suite_layout import read_layout

TEST = "def test_a(benchmark): pass"


@pytest.fixture
def layout_of(tmp_path):
    def read(files):
        Repo(tmp_path, init=False).write(files)
        return read_layout(tmp_path, load_config(tmp_path))

    return read


def files_of(layout):
    return {str(f.path / n): s for f in layout.folders.values() for n, s in f.files.items()}


@given(st.dictionaries(st.text(), st.lists(st.text(alphabet="a/*,]}\"'\\: \n"), min_size=1)))
def test_comments_and_last_commas_change_no_value(table):
    entries = (
        f"{json.dumps(k)}: /* it's */ {json.dumps(v)[:-1]},], // \"a: \n" for k, v in table.items()
    )
    assert parse_commented_json("{" + "".join(entries) + "}") == table


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_asvs_config_is_read_as_it_was_saved(layout_of, tmp_path, encoding):
    (tmp_path / "asv.conf.json").write_text("{\r\nbenchmark_dir: 'p',\r\n}", encoding=encoding)
    assert files_of(layout_of({"p/a.py": ""})) == {"p/a.py": "asv"}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"asv.conf.json": '{\n"repo" 1}'}, "asv.conf.json, line 2"),
        ({"asv.conf.json": "[" * 100_000}, "nested too deeply"),
        ({"asv.conf.json": '{"benchmark_dir": "../x"}'}, "outside the project"),
        ({"asv.conf.json": '{"build_command": "make {target}"}'}, "{target}, which is not"),
        ({"paceline.toml": 'asv = "perf"'}, "has no 'perf'"),
        ({"paceline.toml": 'pytest = "test"', "tests/a.py": ""}, "did you mean"),
        ({"paceline.toml": '[repositories.a]\nurl = "x"'}, "revision is missing"),
        ({"paceline.toml": '[repositories.a]\nurl = "--upload-pack=x"'}, "URL or the path"),
        ({"paceline.toml": '[repositories.a]\nowner = "Ada"'}, "nor an @login"),
    ],
)
def test_a_wrong_setting_is_named(layout_of, files, expected):
    with pytest.raises(UsageError) as refusal:
        layout_of(files)
    assert expected in str(refusal.value)


def test_scripts_helpers_and_other_projects_are_not_taken_for_suites(layout_of):
    files = {
        "benchmarks/helpers.py": "def time_now(): pass",
        "benchmarks/tools.py": "def time_it(function, params): pass",
        "benchmarks/main.py": "import argparse\ndef time_all(): pass",
        "benchmarks/bench_a.py": "import paceline, helpers\n@paceline.benchmark\ndef time_a(): pass",
        "third_party/x/test_a.py": TEST,
        "third_party/x/asv.conf.json": '{"repo": "."}',
        "own/conftest.py": "@pytest.fixture\ndef benchmark(): pass",
        "own/test_a.py": TEST,
        "test_b.py": f"@pytest.mark.parametrize('n, benchmark', [])\n{TEST}\n@given(names)\n{TEST}",
    }
    assert files_of(layout_of(files)) == {"benchmarks/bench_a.py": "paceline"}


def test_no_folder_that_may_hold_the_projects_code_is_copied_to_base(layout_of):
    files = {"pkg/__init__.py": "", "pkg/bench/test_a.py": TEST, "tests/unit/test_b.py": TEST}
    layout = layout_of({**files, "conftest.py": ""})
    assert set(layout.suite_paths) == {"benchmarks", "conftest.py", "pkg/bench/test_a.py", "tests"}


def test_commands_that_only_make_a_wheel_leave_the_build_to_paceline(layout_of):
    command = "python -m build --wheel -o {build_cache_dir} {build_dir}"
    conf = {"build_command": [command], "matrix": {"req": {"Cython": [], "scipy": [None, ""]}}}
    assert layout_of({"asv.conf.json": json.dumps(conf)}).build == Build(requirements=("Cython",))
    build = layout_of({"asv.conf.json": json.dumps({"build_command": f"{command} -Cx=1"})}).build
    assert not build.in_place and build.requirements == ("build",)


@pytest.mark.parametrize(
    ("keyword", "wanted"),
    [
        ("time_sum", {"base.py", "child.py"}),
        ("Child.time_sum[n=1]", {"child.py"}),
        ("other.time", {"other.py"}),
        ("float32", {"base.py", "child.py", "other.py"}),
    ],
)
def test_k_narrows_the_files_only_by_names(layout_of, tmp_path, keyword, wanted):
    files = {
        "benchmarks/base.py": "class Base:\n    def time_sum(self): pass",
        "benchmarks/child.py": "from .base import Base\nclass Child(Base): pass",
        "benchmarks/other.py": "def time_max(): pass",
    }
    assert (
        files_to_import(layout_of(files).folders_at(tmp_path, ()), NameFilter(keywords=(keyword,)))
        == wanted
    )


def test_a_method_is_edited_by_its_set_up_and_not_by_its_neighbours(tmp_path):
    def definition(setup, neighbour):
        methods = f" def setup(s): {setup}\n def time_a(s): pass\n def time_b(s): {neighbour}"
        (tmp_path / "a.py").write_text(f"class A:\n{methods}")
        return Definitions(tmp_path).fingerprint_of_names("a.py", ("A", "time_a"))

    assert definition(1, 1) == definition(1, 2) != definition(2, 1)


@pytest.mark.parametrize("keyword", ["bench_own", "bench_own.work", "bench_own.work[n=1]"])
def test_k_that_names_an_own_file_imports_no_other_tools_suite(layout_of, tmp_path, keyword):
    files = {
        "benchmarks/bench_own.py": "import paceline\n@paceline.benchmark\ndef work(): pass",
        "benchmarks/other.py": "def time_max(): pass",
    }
    folders = layout_of(files).folders_at(tmp_path, ())
    assert files_to_import(folders, NameFilter(keywords=(keyword,))) == {"bench_own.py"}
    assert files_to_import(folders, NameFilter(keywords=(keyword, "float32"))) == {
        "bench_own.py",
        "other.py",
    }
