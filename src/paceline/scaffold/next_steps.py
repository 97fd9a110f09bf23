"""What `init` leaves for the user to do, since no file can do it."""

from collections.abc import Iterator

from paceline.config.settings import Config
from paceline.scaffold.pipelines import LOG_BRANCH, Plan, quoted


def config_steps(name: str, config: Config, plan: Plan) -> list[str]:
    """The lines that an existing config lacks."""
    ci, prefix = plan.service, "tool.paceline." * (name == "pyproject.toml")
    steps, keys, tables = [], [], []
    if config.store is None:
        keys.append(f'store = "git:{LOG_BRANCH}"')
    elif not plan.lasting_store:
        steps.append(f"The nightly job stores to git:{LOG_BRANCH}, since a job's files are lost.")
    if config.testbed is None:
        keys.append(f"testbed = {quoted(plan.runner)}")
    if ci != "jenkins" and getattr(config.notify, ci) is None:
        tables.append(f"[{prefix}notify.{ci}]")
    if plan.site_url and config.site.url is None:
        tables += [f"[{prefix}site]", f"url = {quoted(plan.site_url)}"]
    place = f"under [tool.paceline] in {name}" if prefix else f"at the top of {name}"
    parts = ((place, keys), (f"at the end of {name}", tables))
    return steps + ["\n    ".join([f"Add {where}:", *lines]) for where, lines in parts if lines]


def ci_steps(plan: Plan, pipeline: str) -> list[str]:
    service = {"github": _github, "gitlab": _gitlab, "jenkins": _jenkins}[plan.service]
    return [*_source(plan), _tests(plan, pipeline), *service(plan, pipeline)]


def _source(plan: Plan) -> Iterator[str]:
    if plan.source is None:
        yield (
            "Set the CI variable PACELINE_SOURCE to a git URL (git+https://...) or a wheel's URL "
            "of Paceline, which is on no package index. Until then the pipelines stop and say so."
            + " Forks get no variables: for their sake, write it into the pipelines with --source."
            * (plan.service != "jenkins")
        )
    elif plan.source == "./":
        yield "The pipelines install Paceline from this repository; the gate takes base's."
    elif plan.source.startswith("./"):
        yield f"Commit {plan.source} too: the pipelines install Paceline from it."
    else:
        yield f"See that the runners can reach {plan.source}, where they install Paceline from."


def _tests(plan: Plan, pipeline: str) -> str:
    if plan.tests is None:
        return f"No tests were found to run before the gate. Put their command into {pipeline}."
    return f"Check that this runs the tests in a new environment: {plan.tests}"


def _runners(plan: Plan, machine: str, mark: str) -> str:
    gate = f", and one with {plan.gate_runner!r} for the gate" * bool(plan.gate_runner)
    return f"Register a Linux {machine} with the {mark} {plan.runner!r} for the nightly job{gate}"


def _pages(plan: Plan, step: str) -> str:
    if plan.pages:
        return f"{step} The dashboard replaces any site that is there."
    return "Another job publishes to Pages, so the dashboard is kept as the artifact paceline-site."


def _github(plan: Plan, _pipeline: str) -> Iterator[str]:
    yield _runners(plan, "runner", "label") + "."
    yield (
        "In Settings > Actions, require approval for all external contributors' workflows: a fork "
        "can edit a workflow to ask for your runner."
    )
    if plan.gate_runner:
        yield "Create the environment paceline-forks, with maintainers as its required reviewers."
    yield _pages(plan, "In Settings > Pages, choose GitHub Actions as the source.")
    yield f"Merge these files into {plan.branch}, and make the check `paceline` required."


def _gitlab(plan: Plan, pipeline: str) -> Iterator[str]:
    if pipeline != ".gitlab-ci.yml":
        yield (
            "Add this to .gitlab-ci.yml, whose stages must include `test`:\n"
            f"    include:\n      - local: {pipeline}"
        )
    yield _runners(plan, "runner", "tag") + ". Mark the nightly job's as protected."
    yield (
        "Add the masked variable GITLAB_TOKEN twice: for the environment paceline-comment "
        "(role Reporter, scope api), and, protected, for paceline-nightly (role Developer, scopes "
        "api and write_repository)."
    )
    yield (
        f"Create two pipeline schedules for {plan.branch}, described as `paceline nightly` "
        "(17 2 * * 1-6) and `paceline weekly` (17 2 * * 0)."
    )
    yield _pages(plan, "Put the address from Deploy > Pages into the config, as [site] url.")
    yield "Turn on `Pipelines must succeed` for merge requests."


def _jenkins(plan: Plan, pipeline: str) -> Iterator[str]:
    yield (
        f"Create a multibranch pipeline with the script path {pipeline}. Have it build pull "
        "requests merged with their target, trust forks only from users with write permission, "
        f"and leave out the branch {LOG_BRANCH}."
    )
    yield (
        "If the repository is private, add the behaviour `Specify ref specs` with its default "
        "value. Without it the gate takes your own branches for forks, and their trailers wait."
    )
    yield _runners(plan, "agent", "label") + ". Have it build only jobs that name its label."
    yield "Add the credential paceline-push: a user name and a token that may push over HTTPS."
    yield "Add a [notify] table to the config, or nobody hears of an alert."
    yield "Set a Resource Root URL in Jenkins, so that the archived dashboard's scripts may run."
