import pytest
from hypothesis import given
from hypothesis import strategies as st

from paceline.config.settings import Config, ConfigFile, load_config
from paceline.model.cases import Case
from paceline.model.errors import UsageError

CLEAN = """\
threshold = "2.5%"  # café
tier = "nightly"
import_timeout = "2m"
benchmarks = "tests/perf"

[thresholds]
"bench_ops.*" = "5%"
gather = { peak_memory = "10%" }

[commands.train]
run = "python main.py --epochs {epochs}"
params = { epochs = [1, 2] }

[build]
incremental = true
"""


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    def load(content, name="paceline.toml"):
        folder = tmp_path_factory.mktemp("config")
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_config(folder)

    return load


def test_the_values_come_out(load):
    config = load(CLEAN)
    assert (config.threshold, config.tier, config.import_timeout) == (0.025, "nightly", 120)
    assert [case.name for case in config.commands] == ["train[epochs=1]", "train[epochs=2]"]
    assert config.thresholds_of(Case("bench_ops.gather")) == {"*": 0.05, "peak_memory": 0.1}
    assert config.build.incremental


IN_PYPROJECT = "[tool.paceline]\n" + CLEAN.replace("\n[", "\n[tool.paceline.")
SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "curly quotes": CLEAN.replace('"nightly"', "“nightly”"),
    "hard spaces": CLEAN.replace(" ", "\xa0"),
    "letter case": CLEAN.replace("tier", "Tier")
    .replace("nightly", "Nightly")
    .replace("[build]", "[BUILD]"),
    "a word for true": CLEAN.replace("true", '"Yes"'),
    "hyphens": CLEAN.replace("import_timeout", "import-timeout"),
    "decimal comma": CLEAN.replace("2.5%", "2,5 %"),
    "backslashes": CLEAN.replace('"tests/perf"', r"'.\tests\perf\'"),
    "pasted from pyproject.toml": IN_PYPROJECT,
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_the_same(load, form):
    assert load(SAVED[form]) == load(CLEAN)


def test_pyproject_holds_the_same_settings(load):
    assert load(IN_PYPROJECT, "pyproject.toml") == load(CLEAN)
    assert load("[tool.ruff]", "pyproject.toml") == Config()


def test_one_item_may_stand_for_a_list_and_text_for_a_number(load):
    config = load('share = "data/"\nsamples = " 7"\ncommands.a = "make"\nsite.panels = "p.json"')
    assert (config.share, config.samples, config.site.panels[0].spec) == (("data",), 7, "p.json")
    assert [case.name for case in config.commands] == ["a"]


@pytest.mark.parametrize(
    ("given", "port", "security"),
    [("", 587, "starttls"), ("port = 465", 465, "ssl"), ("security = 'none'", 25, "none")],
)
def test_the_mail_port_and_security_default_to_fit_each_other(load, given, port, security):
    mail = load(f"[notify.mail]\nhost = 'relay'\nfrom = 'ci@example.invalid'\n{given}").notify.mail
    assert (mail.port, mail.security) == (port, security)


def test_an_unquoted_benchmark_name_still_gets_its_threshold(load):
    config = load('[thresholds]\nbench_ops.add = "5%"')
    assert config.thresholds_of(Case("bench_ops.add"))["*"] == 0.05
    assert "*" not in config.thresholds_of(Case("bench_ops.mul"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "[build]\nincrmental = true",
            "build: unknown key 'incrmental'; did you mean 'incremental'",
        ),
        (
            '[commands.a]\nrun = "x"\ntimeout = "long"',
            "commands.a.timeout: 'long' is not a duration",
        ),
        ("[commands.a]\nlevel = 'model'", "commands.a: run is missing; add it, as in run = "),
        ("[commands.a]\nrun = 'x {epoch}'\nparams.epochs = [1]", "did you mean 'epochs'"),
        ("threshold = 2%", 'line 1.*write threshold = "2%"'),
        ("threshold = 2", "did you mean '2%'"),
        ("samples = 0", "samples: expected a whole number above zero, not 0"),
        ("memory = 1", "memory: expected true or false, not 1"),
        ("tier = 'nighty'", "tier: unknown value 'nighty'; did you mean 'nightly'"),
        ("tier = 'pr'\nTIER = 'pr'", "tier is set twice"),
        ("incremental = true", "unknown key 'incremental'; it belongs under .build."),
        ("[build]\nthreshold = '5%'", "threshold is under .build.; move it above the first table"),
        ("[env]\nA = 1\nthreshold = '30%'", "threshold is under .env.; move it above"),
        ("own_benchmarks = false", "unknown key 'own_benchmarks'"),
        ("[Build]\nignore = ['a', 1]", "Build.ignore: expected text in quotes, not 1"),
        ("[notify.mail]\nport = 70000", "notify.mail.port: expected a port such as 587"),
        ("[repositories.'a b']", "repositories: expected a prefix that is one word"),
        ("[commands.a]\nrun = 'x'\nparams.n = [1, 1]", "commands: .* same params twice"),
        ('benchmarks = "../other"', "a path inside the project"),
        ("[build]\nfetch = 'get latest {wheel_dir}'", "{commit}"),
        ("a = " + "[" * 5000, "nested more than 32"),
        ("a" + ".a" * 50_000 + " = 1", "nested more than 32"),
        ("#" * 2**21, "larger than 1 MiB"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_named_with_its_way_out(load, content, message):
    with pytest.raises(UsageError, match=f"^paceline.toml.*{message}"):
        load(content)


KEYS = st.sampled_from(
    [*ConfigFile.__struct_fields__, "run", "params", "mode", "fetch", "timeout", "x"]
)
SCALARS = st.sampled_from(
    ['"2%"', '""', "1", "-1", "nan", "true", "2026-01-01", '"a\\u0000"', '"pr"']
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.one_of(
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]"),
        st.dictionaries(KEYS, inner, max_size=2).map(
            lambda table: "{" + ", ".join(f"{k} = {v}" for k, v in table.items()) + "}"
        ),
    ),
)


@given(st.binary(max_size=60) | st.builds("{} = {}".format, KEYS, VALUES))
def test_any_file_gives_a_config_or_one_line(load, content):
    try:
        assert isinstance(load(content), Config)
    except UsageError as error:
        assert str(error).startswith("paceline.toml") and "\n" not in str(error)
