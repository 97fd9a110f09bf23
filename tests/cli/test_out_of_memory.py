"""A file that does not fit in memory is named, and a small one needs little."""

import gzip

import pytest
from projects import linux_only

pytestmark = linux_only

# The limit is set once the libraries are loaded, since what they reserve differs between machines.
LIMITED = """
import resource, sys
import paceline.gate.compare_files, paceline.record.import_files, paceline.gate.publish
from paceline.cli.main import main

with open("/proc/self/statm") as status:
    limit = int(status.read().split()[0]) * resource.getpagesize() + 50 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
sys.argv[1:] = {arguments!r}
main()
"""


@pytest.fixture
def run(repo):
    lists = '{"benchmarks": [' + "[]," * 3_000_000 + "[]]}"  # 9 MB of text, and 190 MB once read
    repo.write({"big.json": lists})
    (repo.root / "small.csv.gz").write_bytes(gzip.compress(b"name,time (s)\na,1\n"))
    return lambda *arguments: repo.script(LIMITED.format(arguments=arguments))


@pytest.mark.parametrize(
    "command",
    [
        ("import", "small.csv.gz", "big.json"),
        ("compare", "--files", "small.csv.gz", "big.json"),
        ("report", "big.json"),
        ("baseline", "big.json", "--test-name", "a", "--sample-stats", '{"mean": 1}'),
    ],
    ids=lambda command: command[0],
)
def test_the_file_that_does_not_fit_is_named(repo, run, command):
    done = run(*command)
    [message] = done.stderr.splitlines()
    assert done.returncode == 3 and message.startswith("paceline: big.json: ran out of memory")
    assert not (repo.root / ".paceline/store").exists()
