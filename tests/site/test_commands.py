"""`site`, `serve` and `note`, through the command line."""

import contextlib
import http.client
import json
import re
import signal
import subprocess

import pytest
from dashboards import PANEL, built, commit_many, data_of, point, store_run
from projects import PROGRAM, Repo


@pytest.fixture
def measured(repo):
    commits = commit_many(repo, ["Change"] * 6)
    for n in (1, 3, 4):
        store_run(repo, n, commits[n], [point("ops.matmul", 1.0)])
    return commits


def names(folder):
    return sorted(re.sub("-[0-9a-f]{12}$", "", path.name) for path in folder.iterdir())


def test_only_our_own_names_become_files_and_no_secret_is_published(eventful):
    repo, _, site = eventful
    for path in site.rglob("*.*"):
        assert re.fullmatch(r"[a-z0-9-]+\.(js|css|svg|txt|html)", path.name)
        assert b"secret-token" not in path.read_bytes()
        assert str(repo.root).encode() not in path.read_bytes()


def test_a_rebuild_replaces_only_what_it_wrote(repo, measured):
    stored = sorted((repo.root / ".paceline/store").rglob("*"))
    site = built(repo)
    [old] = site.glob("build-*")
    repo.write({"site/CNAME": "perf.example.invalid", "site/build-notes/a": "mine"})
    report = repo.paceline("site", "--out", "site").report
    assert (report["series"], report["commits"]) == (1, 3)
    assert names(site) == ["CNAME", "build", "build-notes", "index.html", "paceline-site.txt"]
    assert not old.exists() and not list(site.rglob("vega.js"))
    assert sorted((repo.root / ".paceline/store").rglob("*")) == stored


def test_without_a_folder_it_writes_where_the_nightly_job_does(repo, tmp_path):
    repo.commit({"paceline.toml": "", "docs/notes": ""})
    run = repo.paceline("site", "--store", tmp_path / "store", cwd="docs")
    assert run.report["index"] == str(repo.root / ".paceline/site/index.html"), run.err
    assert repo.git("status", "--porcelain") == ""
    repo.write({"paceline.toml": '[nightly]\nsite = "public"'})
    assert repo.plain("site", cwd="docs").code == 0 and (repo.root / "public/index.html").exists()


@pytest.mark.parametrize("out", ["docs", "docs/index.html", "docs/index.html/below", ".", ""])
def test_a_place_that_is_not_ours_is_refused(repo, out):
    repo.write({"docs/index.html": "mine"})
    run = repo.plain("site", "--out", out)
    assert run.code == 2 and re.search("choose|name a folder", run.only_line())
    assert names(repo.root / "docs") == ["index.html"]
    assert (repo.root / "docs/index.html").read_text() == "mine"


@pytest.mark.parametrize("earlier", [False, True])
@pytest.mark.long
def test_a_kill_leaves_the_last_site_and_the_next_build_tidies_up(repo, measured, earlier):
    site = built(repo) if earlier else repo.root / "site"
    before = {path: path.read_bytes() for path in site.rglob("*.*")}
    killed = repo.script("""
        import os
        from paceline.nightly.site import site
        from paceline.site import writing
        writing._render_index = lambda *_: os._exit(9)
        site("site")
    """)
    assert killed.returncode == 9 and len(list(site.glob("build-*"))) == 1 + earlier
    assert all(path.read_bytes() == content for path, content in before.items())
    assert names(built(repo)) == ["build", "index.html", "paceline-site.txt"]


def test_two_builds_at_once_leave_one_whole_site(repo, measured):
    command = [*PROGRAM, "site", "--out", "site"]
    builds = [subprocess.Popen(command, cwd=repo.root, stdout=subprocess.DEVNULL) for _ in "ab"]
    assert [build.wait() for build in builds] == [0, 0]
    [build] = (repo.root / "site").glob("build-*")
    assert build.name in (repo.root / "site/index.html").read_text()


def test_a_young_trend_gives_its_latest_change(repo):
    for n, value in enumerate([1.0, 1.0, 1.5]):
        store_run(repo, n, f"{n:040x}", [point("net", value)])
    [card] = data_of(built(repo), "overview")["trends"]
    assert card["changes"]["week"] == 1.5


def test_releases_lie_at_the_last_measured_commit_that_they_contain(repo, measured):
    for name, n in (("v0.1", 0), ("v1.0", 1), ("v1.5", 2), ("v2.0rc1", 3), ("v3.0", 5)):
        repo.git("tag", name, measured[n])
    repo.git("switch", "--detach", measured[3])
    for name in ("v2.0", "v2.0.1"):
        repo.git("commit", "--allow-empty", "--message", name)
        repo.git("tag", name)
    repo.git("switch", "main")

    def releases():
        return [tuple(each.values()) for each in data_of(built(repo), "commits")["releases"]]

    assert releases() == [("v1.0", 0, True), ("v1.5", 0, False), ("v2.0", 1, False)]
    repo.write({"paceline.toml": '[site]\ntags = "*rc*"'})
    assert releases() == [("v2.0rc1", 1, True)]


@pytest.mark.parametrize(
    ("spec", "says"),
    [
        (None, "no such file"),
        ("{", "not JSON"),
        ('{"marks": []}', "not Vega-Lite"),
        ("[" * 5000, "nested"),
        ('{"mark": "bar", "data": {"name": "pionts"}}', "did you mean 'points'"),
        ('{"layer": [{"mark": "bar", "data": {"url": "a.csv"}}]}', 'cannot load a "url"'),
    ],
    ids=range(6),
)
def test_a_bad_panel_is_named_and_nothing_is_written(repo, spec, says):
    repo.write({"paceline.toml": '[site]\npanels = "p.json"'} | ({"p.json": spec} if spec else {}))
    run = repo.plain("site", "--out", "site")
    assert run.code == 2 and "p.json" in run.only_line() and says in run.err
    assert not (repo.root / "site").exists()


def test_a_panel_in_utf_16_gets_its_cases(repo, measured):
    store_run(repo, 4, measured[4], [point("other", 2.0)])
    repo.write({"paceline.toml": '[site]\npanels = [{ spec = "p.json", cases = "MATMUL" }]'})
    (repo.root / "p.json").write_text(json.dumps({**PANEL, "data": {"name": "points"}}), "utf-16")
    rows = data_of(built(repo), "panel-0")["spec"]["datasets"]["points"]
    assert [(row["case"], row["commit"]) for row in rows] == [
        ("ops.matmul", measured[n]) for n in (1, 3, 4)
    ]


def test_notes_are_added_once_listed_placed_and_removed(repo, measured):
    for _ in range(2):
        run = repo.paceline("note", "New allocator", "--commit", "HEAD~3", "-k", "MatMul")
    [note] = run.report["notes"]
    assert (note["commit"], note["by"]) == (measured[2], "Test") and "already" in run.out
    assert f"at {measured[3][:10]}, the first measured commit that contains" in run.out
    run = repo.plain("note", "Not measured yet")
    assert f"at {measured[4][:10]}, the last measured commit" in run.out
    contained, ahead = data_of(built(repo), "commits")["notes"]
    assert (contained["slot"], contained["text"]) == (1, "New allocator")
    assert ahead["slot"] == 2 and ahead["text"].startswith(
        f"Not measured yet (at {measured[5][:10]}"
    )
    assert repo.plain("note", "--remove", note["id"][:8]).code == 0
    listed = repo.paceline("note", "--list").report["notes"]
    assert [each["text"] for each in listed] == ["Not measured yet"]


def test_a_note_keeps_every_keyword_and_testbed(repo, measured):
    store_run(repo, 4, measured[4], [point("ops.conv", 1.0)], "arm")
    assert repo.plain("note", "New", "-k", "conv", "--testbed", "arm").code == 0
    scope = ("-k", "matmul", "-k", "conv", "-k", "conv", "--testbed", "x86", "--testbed", "arm")
    assert len(repo.paceline("note", "New", *scope).report["notes"]) == 4
    shown = sorted((n["case"], n["testbed"]) for n in data_of(built(repo), "commits")["notes"])
    assert shown == [("conv", "arm"), ("conv", "x86"), ("matmul", "arm"), ("matmul", "x86")]


def test_notes_appear_where_the_command_says_without_git(isolated, tmp_path):
    folder = Repo(tmp_path / "project", init=False)
    assert "no stored run names one" in folder.plain("note", "Early").only_line()
    assert "once the store has results" in folder.plain("note", "Early", "--commit", "a" * 40).out
    for n, digit in enumerate("abc"):
        store_run(folder, n, digit * 40, [point("net", 1.0)])
    assert f"at {'b' * 10}." in folder.plain("note", "Middle", "--commit", "bbbb").out
    assert f"at {'c' * 10}." in folder.plain("note", "Latest").out
    assert f"at {'c' * 10}, the last" in folder.plain("note", "Ahead", "--commit", "d" * 40).out
    shown = {n["text"].split()[0]: n["slot"] for n in data_of(built(folder), "commits")["notes"]}
    assert shown == {"Early": 0, "Middle": 1, "Latest": 2, "Ahead": 2}


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ([], "Give one of"),
        ([" "], "1 to 2,000"),
        (["a", "--commit", "mian"], "did you mean 'main'"),
        (["a", "-k", "ops.matmol"], "did you mean 'ops.matmul'"),
        (["a", "-k", "ops.matmol", "-k", "matmul"], "did you mean 'ops.matmul'"),
        (["a", "--testbed", "x68"], "no testbed"),
        (["--remove", "abcdef"], "--list"),
    ],
)
def test_a_note_that_would_never_show_is_refused(repo, measured, arguments, says):
    run = repo.plain("note", *arguments)
    assert run.code == 2 and says in run.only_line()
    assert not (repo.root / ".paceline/store/annotations").exists()


@contextlib.contextmanager
def served(repo, *arguments):
    command = [*PROGRAM, "serve", "--port", "0", *arguments]
    with subprocess.Popen(command, cwd=repo.root, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield int(re.search(r"http://127\.0\.0\.1:(\d+)/", server.stdout.readline())[1])
        finally:
            server.send_signal(signal.SIGTERM)


def get(port, path, **headers):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


def test_serve_builds_the_site_and_leaves_nothing(repo, measured, tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    with served(repo) as port:
        script = re.search(r'src="(.*?)app.js"', get(port, "/")[1])[1]
        assert "ops.matmul" in get(port, f"/{script}catalog.js")[1]
        taken = repo.plain("serve", "--port", port)
        assert taken.code == 2 and "--port" in taken.only_line()
    assert not list((tmp_path / "tmp").iterdir())


def test_serve_gives_out_only_the_site(repo, measured):
    [build] = built(repo).glob("build-*")
    repo.write({"private.txt": "private", "site/private.txt": "private"})
    (build / "link.txt").symlink_to(repo.root / "private.txt")
    with served(repo, "site") as port:
        for path in ("private.txt", "../private.txt", f"{build.name}/", f"{build.name}/link.txt"):
            assert get(port, f"/{path}")[0] == 404
        assert get(port, "/", Host="elsewhere.invalid")[0] == 403
        assert get(port, "/?a", Host=f"localhost:{port}")[0] == 200
    assert "holds no dashboard" in repo.plain("serve", ".").only_line()
