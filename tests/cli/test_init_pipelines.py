"""The pipelines that `init` writes, run against a bare repository."""

import base64
import json
import shutil
import subprocess
import sys
from pathlib import Path

import forges
import git_server
import pytest
from ci_services import PACELINE, GitHub, GitHubApi, GitLab, Jenkins
from forges import TOKEN
from projects import Repo
from stores import values

import paceline
from paceline.scaffold.init import init

pytestmark = pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")

SOURCE = "git+https://git.example.invalid/tools/paceline.git@v1"
FOLDER = "packages/it's $here"
PROPOSED, MERGED = "refs/pull/1/head", "refs/pull/1/merge"
MAIN, QUEUED = "refs/heads/main", "refs/heads/gh-readonly-queue/main/pr-1-0123abc"
SERVICES = {"github": GitHub, "gitlab": GitLab, "jenkins": Jenkins}
every_service = pytest.mark.parametrize("ci", SERVICES)

LIBRARY = "def work():\n    return sum(range({size}))\n"
# It fails wherever the measured code can see the token, as it is or as git sends it.
BENCHMARK = f"""
import base64, os, paceline, lib

@paceline.benchmark(memory=False, threshold="40%")
def work():
    sent = base64.b64encode(b"paceline:{TOKEN}").decode()
    assert not [name for name, value in os.environ.items() if "{TOKEN}" in value or sent in value]
    return lib.work
"""


class Hosted:
    """A project in a subfolder, set up by `init` and pushed."""

    def __init__(self, repo, ci, really_install=False, **options):
        self.repo, self.ci, self.project = repo, ci, Repo(repo.root / FOLDER, init=False)
        self.project.write(
            {"lib.py": LIBRARY.format(size=5_000), "benchmarks/bench_a.py": BENCHMARK}
        )
        usual = {"source": SOURCE, "tests": "python -c 'import lib; assert lib.work()'"}
        init(self.project.root, ci=ci, **usual | options)
        self.base = repo.commit({})
        self.origin = repo.with_origin()
        self.service = SERVICES[ci](self.origin, repo.root.parent / "service", really_install)

    def push(self, files):
        """Commit to main, and return the commit."""
        commit = self.project.commit(files)
        self.repo.git("push", "origin", "main")
        return commit

    def propose(self, files, message="Change", fork=False):
        self.repo.git("checkout", "-B", "change", "main")
        self.head = self.project.commit(files, message)
        self.repo.git("checkout", "main")
        self.repo.commit({"meanwhile.py": f"# {self.head}"})
        self.repo.git("checkout", "--detach")
        self.repo.git("merge", "--no-ff", "change")
        refs = ["main", f"change:{PROPOSED}", f"HEAD:{MERGED}", *["change"] * (not fork)]
        self.repo.git("push", "--force", "origin", *refs)

    def gate(self, fork=False, env=None, scoped=None):
        """The jobs, by lower-case name."""
        env = env or {}
        if self.ci == "github":
            context = {
                "github.repository": "team/net",
                "github.event.pull_request.head.repo.full_name": "x/net" if fork else "team/net",
                "github.event.pull_request.head.sha": self.head,
                "github.event.pull_request.node_id": "PR_1",
                "github.base_ref": "main",
                "github.token": TOKEN,
            }
            return self.service.run("paceline", "pull_request", MERGED, context, env)
        if self.ci == "jenkins":
            usual = {"BRANCH_NAME": "PR-1", "CHANGE_BRANCH": "change", "CHANGE_TARGET": "main"}
            usual |= {"CHANGE_FORK": "x"} if fork else {}
            stages = ["Origin", "Tests", "Gate", *["Comment"] * ("CHANGE_URL" in env)]
            jobs = self.service.run(stages, PROPOSED, usual | env, {"COMMENT_TOKEN": TOKEN})
            return {name.lower(): job for name, job in jobs.items()}
        variables = {
            "CI_PIPELINE_SOURCE": "merge_request_event",
            "CI_COMMIT_SHA": self.head,
            "CI_PROJECT_ID": "5",
            "CI_MERGE_REQUEST_IID": "1",
            "CI_MERGE_REQUEST_DIFF_BASE_SHA": self.repo.git("merge-base", "main", "change"),
            "CI_MERGE_REQUEST_PROJECT_ID": "5",
            "CI_MERGE_REQUEST_SOURCE_PROJECT_ID": "8" if fork else "5",
        }
        jobs = self.service.run(PROPOSED, variables | env, scoped)
        return {name.removeprefix("paceline-"): job for name, job in jobs.items()}

    def comment_on_github(self, forge):
        run = {"head_sha": self.head, "head_branch": "change", "name": "Paceline"}
        event = self.service.scratch() / "event.json"
        fork = {"head_repository": {"full_name": "x/net"}}
        event.write_text(json.dumps({"workflow_run": run | fork}))
        context = {
            "github.token": TOKEN,
            "github.event.workflow_run.event": "pull_request",
            "github.event.workflow_run.conclusion": "failure",
        }
        env = without_token(forge) | {"GITHUB_EVENT_PATH": str(event)}
        return self.service.run("paceline-comment", "workflow_run", MAIN, context, env)

    def night(self, server, forge, weekly=False, **settings):
        """Origin is behind a token, which each service hands over in its own way."""
        service, url = self.service, f"http://{server.host}/origin.git"
        if self.ci == "jenkins":
            service.url = url
            return service.run(
                ["Nightly"], MAIN, {}, {"PUSH_USER": "paceline", "PUSH_TOKEN": TOKEN}
            )
        if self.ci == "github":
            service.url, service.header, service.api = url, git_server.TOKEN, forge
            context = {f"vars.{name}": value for name, value in settings.items()}
            context["github.token"] = TOKEN
            context["github.event.schedule"] = "17 2 * * 0" if weekly else "17 2 * * 1-6"
            env = without_token(forge) | {"GITHUB_SERVER_URL": forge.url}
            return service.run("paceline-nightly", "schedule", MAIN, context, env)
        service.url = url.replace("//", "//gitlab-ci-token:cannot-push@")
        variables = {
            "CI_PIPELINE_SOURCE": "schedule",
            "CI_PIPELINE_SCHEDULE_DESCRIPTION": f"Paceline {'weekly' if weekly else 'nightly'}",
            "CI_COMMIT_BRANCH": "main",
            "CI_PROJECT_URL": url.removesuffix(".git"),
        }
        scoped = {"paceline-nightly": {"GITLAB_TOKEN": TOKEN}}
        return service.run(MAIN, variables | without_token(forge) | settings, scoped)

    def passes(self, jobs):
        if self.ci == "github":
            return jobs["paceline"].result == "success"
        return all(name in jobs and jobs[name].result == "success" for name in ("tests", "gate"))

    def report(self, name):
        return (self.service.artifacts / "paceline-report" / name).read_text()


@pytest.fixture
def github(tmp_path):
    with GitHubApi(tmp_path / "uploads") as served:
        yield served


@pytest.fixture
def forge(ci, github):
    with forges.GitLab() as gitlab:
        yield github if ci == "github" else gitlab


@pytest.fixture
def server(tmp_path, monkeypatch):
    login = base64.b64encode(f"paceline:{TOKEN}".encode()).decode()
    monkeypatch.setattr(git_server, "TOKEN", f"basic {login}")
    with git_server.serving(tmp_path) as served:
        yield served


def without_token(forge):
    return {name: value for name, value in forge.env.items() if value != TOKEN}


def logs(jobs):
    return "\n".join(f"{name}: {job.result}\n{job.log}" for name, job in jobs.items())


needs_jq = pytest.mark.skipif(not shutil.which("jq"), reason="needs jq")


@every_service
def test_a_slow_pull_request_is_blocked_and_told_so(repo, ci, forge):
    hosted = Hosted(repo, ci)
    # The change is to a README alone, which the library reads as data.
    library = (
        "import pathlib\nSIZE = int(pathlib.Path(__file__).with_name('README.md').read_text())"
    )
    hosted.push({"lib.py": f"{library}\n{LIBRARY.format(size='SIZE')}", "README.md": "5000"})
    hosted.propose({"README.md": "25000"})
    forge.pulls[1] = (hosted.head, "x/net", "change")
    scoped = {"paceline-comment": {"GITLAB_TOKEN": TOKEN}}
    on_jenkins = {"CHANGE_URL": f"{forge.url}/org/sub/lib/-/merge_requests/1"}
    jobs = hosted.gate(env=on_jenkins if ci == "jenkins" else without_token(forge), scoped=scoped)
    assert jobs["tests"].result == "success" and not hosted.passes(jobs), logs(jobs)
    assert json.loads(hosted.report("result.json"))["exit_code"] == 1, logs(jobs)
    assert "Blocked: 1 regression" in hosted.report("paceline.html")
    assert "<failure" in hosted.report("junit.xml")
    assert hosted.service.pip_log.read_text().splitlines()[-1] == SOURCE
    assert not (repo.root.parent / "cache").exists()
    if ci == "github":
        assert "Blocked" in (hosted.service.folder / "summary.md").read_text()
        jobs = hosted.comment_on_github(forge)
    assert jobs["comment"].result == "success", logs(jobs)
    [(place, body)] = forge.own()
    assert place == "pull 1" and "Blocked" in body and f"For commit {hosted.head}" in body


def test_a_change_of_documentation_passes_unmeasured(repo):
    hosted = Hosted(repo, "github", tests=None)
    hosted.propose({"docs/conf.py": "", "sub/guide.rst": "", "../../README.md": ""})
    jobs = hosted.gate()
    assert hosted.passes(jobs), logs(jobs)
    assert json.loads(hosted.report("result.json"))["nothing_differs"]


@pytest.mark.long
@needs_jq
def test_a_merge_queue_judges_each_change_alone_and_keeps_its_trailers(repo, github):
    hosted = Hosted(repo, "github", tests=None, gate_runner="gpu")
    repo.git("checkout", "--detach")
    ahead = hosted.project.commit({"lib.py": LIBRARY.format(size=1_000)}, "Paceline-Accept: *")
    hosted.project.commit({"lib.py": LIBRARY.format(size=5_000)}, "Squashed (#1)")
    repo.git("push", "origin", f"HEAD:{QUEUED}")
    context = {"github.event.merge_group.base_sha": ahead, "github.token": TOKEN}
    context["github.repository"] = "org/lib"
    accepted = ["Tidy"] * 100 + ["Check for NaN\n\nPaceline-Accept: work is safer now"]
    for github.messages, exit_code in [(["Check for NaN"], 1), (accepted, 0)]:
        jobs = hosted.service.run("paceline", "merge_group", QUEUED, context, without_token(github))
        assert hosted.passes(jobs) == (exit_code == 0), logs(jobs)
        result = json.loads(hosted.report("result.json"))
        assert (result["exit_code"], result["base"]["commit"]) == (exit_code, ahead)

    # A pipeline of the user's own may post whatever the event is.
    saved = hosted.service.artifacts / "paceline-report/result.json"
    env = hosted.service.env | github.env | {"GITHUB_EVENT_NAME": "merge_group"}
    posted = repo.plain("report", saved, "--post", "--status", env=env)
    assert posted.code == 0 and "merge queue" in posted.out, posted.err
    assert not github.own() and len(github.statuses) == 1


@pytest.mark.long
@pytest.mark.parametrize(
    "ci", ["github", *(pytest.param(ci, marks=pytest.mark.long) for ci in ("gitlab", "jenkins"))]
)
def test_builds_are_kept_between_runs_unless_a_fork_made_them(repo, ci):
    hosted = Hosted(repo, ci, tests=None)
    config = (hosted.project.root / "paceline.toml").read_text()
    hosted.push({"paceline.toml": f'{config}\n[build]\ncommand = "cp lib.py built.py"\n'})
    hosted.service.install(f'exec {PACELINE} "$@" -k "ends the job once it has built"')
    hosted.propose({"lib.py": LIBRARY.format(size=1)})

    def built(fork):
        log = hosted.gate(fork)["gate"].log
        assert "ends the job" in log, log
        return [role for role in ("base", "head") if f"Building {role}" in log]

    assert built(fork=True) == ["base", "head"]
    if ci == "github":  # only merged code is saved, and pull requests can read it
        jobs = hosted.service.run("paceline-builds", "push", MAIN, {}, {})
        assert "Building" in jobs["build"].log and jobs["build"].result == "success", logs(jobs)
        assert built(fork=True) == ["head"]
    else:
        assert built(fork=False) == ["base", "head"]
        assert built(fork=False) == []


@every_service
def test_failing_tests_stop_the_gate(repo, ci):
    hosted = Hosted(repo, ci)
    hosted.propose({"lib.py": LIBRARY.format(size=0)})
    jobs = hosted.gate()
    assert "AssertionError" in jobs["tests"].log
    assert not hosted.passes(jobs) and not hosted.service.pip_log.exists()


@every_service
def test_without_a_source_it_stops_and_installs_nothing(repo, ci, monkeypatch):
    monkeypatch.setattr("paceline.scaffold.init.own_source", lambda: None)
    hosted = Hosted(repo, ci, source=None)
    hosted.propose({"../../shared.h": ""})  # outside the project's folder, yet no documentation
    for env in ({}, {"PACELINE_SOURCE": "paceline"}):
        jobs = hosted.gate(env=env)
        assert "Set the CI variable PACELINE_SOURCE" in jobs["gate"].log
        assert not hosted.passes(jobs) and not hosted.service.pip_log.exists()


@every_service
def test_a_change_does_not_bring_the_paceline_that_judges_it(repo, ci):
    wheel = repo.root / "vendor/it's.whl"
    repo.write({wheel: "base's"})
    hosted = Hosted(repo, ci, source=str(wheel))
    hosted.propose({wheel: "the change's", "paceline.toml": "ends the gate at once"})
    # In place of pip, which is given a file that lasts only as long as the job.
    python = hosted.service.folder / "bin/python3"
    python.write_text(python.read_text().replace("""printf '%s\\n' "$@" >>""", 'cat "$6" >>'))
    jobs = hosted.gate()
    assert hosted.service.pip_log.read_text() == "base's", logs(jobs)


class Reviews(forges.Service):
    given = ()

    def serve(self, request):
        assert request.route == "/repos/team/net/actions/runs/9/approvals"
        return forges.Reply(200, [{"state": state} for state in self.given])


def test_on_github_a_fork_reaches_the_gates_runner_only_once_approved(repo):
    hosted = Hosted(repo, "github", gate_runner="gpu")
    hosted.propose({"paceline.toml": "ends the gate at once"})
    with Reviews() as reviews:
        env = {"GITHUB_API_URL": reviews.url, "GITHUB_REPOSITORY": "team/net", "GITHUB_RUN_ID": "9"}
        for fork, given, runs in [(True, [], False), (True, ["approved"], True), (False, [], True)]:
            reviews.given = given
            jobs = hosted.gate(fork, env)
            assert (jobs["gate"].result != "skipped") == runs, logs(jobs)
            assert not hosted.passes(jobs)


class PullRequestReviews(forges.Service):
    """GitHub's GraphQL interface, for the reviews of one pull request."""

    given, status = (), 200

    def serve(self, request):
        assert request.headers["Authorization"] == f"Bearer {TOKEN}"
        assert request.body["variables"] == {"id": "PR_1"}
        wanted = [review for review in self.given if review["state"] in request.body["query"]]
        return forges.Reply(self.status, {"data": {"node": {"reviews": {"nodes": wanted}}}})


def review(body, can_push=True, kind="User", state="COMMENTED"):
    author = {"authorCanPushToRepository": can_push, "author": {"__typename": kind}}
    return {"body": body, "state": state, **author}


def project_that_prints_arguments(repo, ci):
    """A project whose gate prints its command line and measures nothing."""
    hosted = Hosted(repo, ci, tests=None)
    hosted.propose({"other.py": ""})
    hosted.service.install('echo paceline "$@"')
    return hosted


def honours(hosted, fork, **env):
    log = hosted.gate(fork, env)["gate"].log
    [command] = [line for line in log.splitlines() if line.startswith("paceline compare")]
    waits = "--no-trailers" in command.split()
    assert waits == ("wait for approval" in log) and (hosted.head in log or not waits), log
    return not waits


@needs_jq
def test_on_github_a_forks_trailers_need_a_maintainers_review_that_names_the_commit(repo):
    hosted = project_that_prints_arguments(repo, "github")
    line = f"/paceline approve {hosted.head}"
    with PullRequestReviews() as reviews:
        env = {"GITHUB_GRAPHQL_URL": f"{reviews.url}/graphql"}
        assert honours(hosted, False, **env) and not reviews.requests
        reviews.given = [
            review(line, can_push=False),
            review(line, kind="Bot"),
            review(line, state="DISMISSED"),
            review(f"> {line}\r\nNot yet."),
            review(f"/paceline approve {hosted.base}", state="APPROVED"),
            review("Looks good.", state="APPROVED"),
        ]
        assert not honours(hosted, True, **env)
        reviews.given.append(review(f"It is worth it.\r\n{line} \r\nThanks."))
        assert honours(hosted, True, **env)
        reviews.status = 502
        assert not honours(hosted, True, **env)


def test_on_gitlab_a_forks_trailers_need_its_commit_in_the_projects_own_variable(repo):
    hosted = project_that_prints_arguments(repo, "gitlab")
    approved = {"PACELINE_APPROVED": f"{hosted.base} {hosted.head}"}
    assert honours(hosted, False)
    assert not honours(hosted, True, PACELINE_APPROVED=hosted.base)
    assert not honours(hosted, True, CI_PROJECT_ID="8", **approved)
    assert honours(hosted, True, **approved)
    merged = {"CI_COMMIT_SHA": "0" * 40, "CI_MERGE_REQUEST_SOURCE_BRANCH_SHA": hosted.head}
    assert honours(hosted, True, **merged, **approved)


@pytest.mark.long
def test_on_jenkins_trailers_need_a_branch_of_origin_or_the_commit_as_a_parameter(repo):
    hosted = project_that_prints_arguments(repo, "jenkins")
    assert honours(hosted, False)
    assert not honours(hosted, True)
    assert honours(hosted, True, PACELINE_APPROVED=hosted.head)

    # CHANGE_FORK misses this fork, whose branch has the name of one in origin.
    hosted.propose({"another.py": ""}, fork=True)
    assert hosted.gate()["origin"].log == "fork\n" and not honours(hosted, False)

    # A merge that the author pushes on top of the approved commit resembles Jenkins's own.
    approved = hosted.head
    repo.git("checkout", "change")
    repo.git("merge", "main", "--message", "Merge\n\nPaceline-Accept: *")
    repo.git("push", "origin", f"change:{PROPOSED}")
    hosted.head = repo.git("rev-parse", "HEAD")
    assert not honours(hosted, True, PACELINE_APPROVED=approved)


@pytest.mark.long
def test_a_forks_trailer_lets_its_slowdown_pass_only_once_approved(repo):
    hosted = Hosted(repo, "gitlab", tests=None)
    hosted.propose({"lib.py": LIBRARY.format(size=25_000)}, "Slower\n\nPaceline-Accept: work")
    for approved, exit_code in [("", 1), (hosted.head, 0)]:
        jobs = hosted.gate(True, {"PACELINE_APPROVED": approved})
        assert hosted.passes(jobs) == (exit_code == 0), logs(jobs)
        assert json.loads(hosted.report("result.json"))["exit_code"] == exit_code


def test_on_gitlab_a_fork_waits_and_has_no_job_with_a_token(repo):
    hosted = Hosted(repo, "gitlab", gate_runner="gpu")
    hosted.propose({"other.py": ""})
    results = {name: job.result for name, job in hosted.gate(fork=True).items()}
    assert results == {"tests": "success", "gate": "manual"}


@pytest.mark.parametrize("has_rules", [False, True])
def test_on_gitlab_the_projects_own_tests_still_gate_a_merge_request(repo, has_rules):
    own = "include:\n  - local: .gitlab-ci.paceline.yml\n"
    jobs = "unit:\n  script: [exit 1]\n"
    jobs += "lint:\n  script: [exit 0]\n  rules:\n    - if: $CI_COMMIT_BRANCH\n" * has_rules
    repo.write({".gitlab-ci.yml": jobs})
    hosted = project_that_prints_arguments(repo, "gitlab")
    hosted.propose({"../../.gitlab-ci.yml": own + jobs})
    assert hosted.gate()["unit"].result == "failure"

    def on_push(branch, open_requests):
        variables = {"CI_PIPELINE_SOURCE": "push", "CI_COMMIT_REF_PROTECTED": "false"}
        variables |= {"CI_COMMIT_BRANCH": branch, "CI_DEFAULT_BRANCH": "main"}
        return {
            *hosted.service.run(PROPOSED, variables | {"CI_OPEN_MERGE_REQUESTS": open_requests})
        }

    # A branch's pipeline is dropped only where the merge request's runs all of its jobs.
    every_job = {"unit", "lint"} if has_rules else {"unit"}
    assert on_push("change", "") == on_push("main", "team/net!2") == every_job
    assert on_push("change", "team/net!1") == (every_job if has_rules else set())


# In place of `paceline nightly --tier TIER --site FOLDER`, where measuring is beside the point.
WRITES_DASHBOARD = 'mkdir -p "$5" && git log -1 --format=%H > "$5/index.html"'


@pytest.mark.parametrize("ci", ["github", "gitlab"])
def test_only_a_public_repositorys_dashboard_goes_to_pages_unasked(repo, ci, server, forge, github):
    hosted = Hosted(repo, ci)
    hosted.service.install(WRITES_DASHBOARD)
    cases = [("private", False, "", False), ("internal", False, "", False), ("", False, "", False)]
    cases += [("public", False, "", False)]  # as when only members may see its repository
    cases += [("public", True, "", True), ("public", True, "false", False)]
    cases += [("private", False, "true", True), ("private", False, "no", False)]
    for visibility, github.is_public, asked, is_published in cases:
        for folder in (hosted.service.pages, hosted.service.artifacts):
            shutil.rmtree(folder, ignore_errors=True)
        settings = {"CI_PROJECT_VISIBILITY": visibility, "CI_PROJECT_URL": f"{github.url}/org/lib"}
        jobs = hosted.night(server, forge, PACELINE_PAGES=asked, **settings)
        assert hosted.service.pages.exists() == is_published, (visibility, asked, logs(jobs))
        assert is_published or (hosted.service.artifacts / "paceline-site/index.html").is_file()


def test_on_github_the_nightly_job_measures_its_branch_though_it_starts_on_the_default(
    repo, server, github
):
    hosted = Hosted(repo, "github", branch="stable")
    hosted.service.install(WRITES_DASHBOARD)
    stable = repo.commit({"other.py": ""})
    repo.git("push", "origin", "main:stable")
    jobs = hosted.night(server, github)
    page = hosted.service.artifacts / "paceline-site/index.html"
    assert page.read_text().strip() == stable != hosted.base, logs(jobs)


@pytest.mark.long
@needs_jq
@every_service
def test_results_that_could_not_be_pushed_are_pushed_by_a_later_night(repo, ci, server, forge):
    hosted = Hosted(repo, ci)

    def night(value):
        stores = f"set -- log net loss {value} --commit HEAD"
        hosted.service.install(f'[ "$1" != nightly ] || {stores}\nexec {PACELINE} "$@"')
        return next(iter(hosted.night(server, forge).values()))

    hook = hosted.origin.root / "hooks/pre-receive"
    Repo(hook.parent, init=False).write({hook.name: "#!/bin/sh\nexit 1\n"})
    hook.chmod(0o755)
    assert night(1).result == "failure"
    assert len([*hosted.service.artifacts.glob("paceline-outbox/*/runs/**/*.json*")]) == 1
    if ci == "github":
        assert hosted.project.plain("log", "net", "loss", 666, "--commit", "HEAD").code == 3
        forge.upload("paceline-outbox", hosted.project.root / ".paceline/outbox", from_fork=True)
        shutil.rmtree(hosted.project.root / ".paceline")
    hook.unlink()
    for value in (2, 3):
        job = night(value)
        assert job.result == "success", job.log
    assert values(hosted.project.export()) == [1, 2, 3]
    if ci == "github":  # an empty outbox is not uploaded
        assert [each["name"] for each in forge.uploads].count("paceline-outbox") == 2


@every_service
@pytest.mark.long
def test_the_nightly_job_pushes_the_log_and_publishes_even_if_it_then_fails(
    repo, ci, server, forge
):
    hosted = Hosted(repo, ci)
    config = (hosted.project.root / "paceline.toml").read_text()
    weekly = BENCHMARK.replace("memory=False", "memory=False, tier='weekly'")
    broken = BENCHMARK.replace("return lib.work", "raise ValueError('broken')") * (ci != "jenkins")
    files = {"benchmarks/bench_weekly.py": weekly, "benchmarks/bench_broken.py": broken}
    head = hosted.push({"paceline.toml": f"samples = 2\n{config}", **files})

    jobs = hosted.night(server, forge, weekly=True, PACELINE_PAGES="true")
    results = [job.result for job in jobs.values()]
    assert results[0] == ("failure" if broken else "success"), logs(jobs)
    assert "failure" not in results[1:] and TOKEN not in logs(jobs)
    site = hosted.service.artifacts / "paceline-site" if ci == "jenkins" else hosted.service.pages
    assert (site / "index.html").is_file(), logs(jobs)
    assert "[skip ci]" in hosted.origin.git("log", "-1", "--format=%s", "paceline-log")
    stored = {(p["benchmark"], p["testbed"]) for p in hosted.project.export("--commit", head)}
    assert ("bench_a.work", "paceline") in stored
    assert ci == "jenkins" or ("bench_weekly.work", "paceline") in stored  # it goes by the date


@pytest.mark.long
def test_a_harmless_change_passes_with_paceline_really_installed(repo):
    root = Path(paceline.__file__).parents[2]
    if not (root / "pyproject.toml").exists():
        pytest.skip("needs Paceline's sources")
    build = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", "vendor", root]
    subprocess.run(build, cwd=repo.root, check=True, capture_output=True)
    [wheel] = (repo.root / "vendor").iterdir()
    hosted = Hosted(repo, "github", really_install=True, source=str(wheel), tests=None)
    hosted.propose({"other.py": ""})
    jobs = hosted.gate()
    assert hosted.passes(jobs), logs(jobs)
    result = json.loads(hosted.report("result.json"))
    installed = Path(result["head"]["python"]).with_name("paceline")
    assert result["results"] and installed.is_relative_to(hosted.service.folder)
    # The templates ship in the wheel.
    elsewhere = hosted.service.scratch()
    subprocess.run([installed, "init", "--ci", "gitlab"], cwd=elsewhere, check=True)
    assert (elsewhere / ".gitlab-ci.yml").exists()
