"""Fills in each CI service's pipeline templates, with users' values quoted as each needs."""

import json
import math
import re
import shlex

from msgspec import Struct

from paceline.scaffold.sample_files import fill_template

SERVICES = ("github", "gitlab", "jenkins")
STORE_BRANCH = "paceline-log"

_WEEKLY_FACTOR = 4  # the weekly job's budget, in nightly budgets
# A job's time limit is its budget plus this, since budgets leave out installing and building.
_GATE_EXTRA_MINUTES, _NIGHTLY_EXTRA_MINUTES = 60, 120


class PipelineSettings(Struct, frozen=True):
    """The values that go into the pipeline templates. Each text is a single line."""

    service: str
    source: str | None  # None leaves it to the CI variable PACELINE_SOURCE
    runner: str
    gate_runner: str | None
    tests: str | None
    branch: str
    folder: str  # from the checkout to the project; empty at the top
    gate_budget: float
    nightly_budget: float
    store_persists: bool  # whether the config's store outlives a job's checkout
    pages: bool  # whether to publish the dashboard on the service's Pages site
    site_url: str | None


def shell_word(text: str) -> str:
    """Quote a text as one shell word.

    Each `$` is kept apart from what follows it, so that no CI service takes it for an expression.
    """
    pieces = filter(None, re.split(r"([$`'\\])", text))
    return "".join(f"\\{piece}" if piece in "$`'\\" else shlex.quote(piece) for piece in pieces)


def quoted_string(text: str) -> str:
    """Quote a text as a YAML or TOML string."""
    return json.dumps(text, ensure_ascii=False)


def _escape_groovy(text: str) -> str:
    """Escape a text for Groovy's single quotes, inside which `$` has no meaning.

    Groovy reads `\\u` as an escape even after a backslash, so that `u` is written in octal.
    """
    return text.replace("\\", "\\\\").replace("\\u", "\\\\165").replace("'", "\\'")


def _github_literal(text: str) -> str:
    """Quote a text as a string in a GitHub Actions expression."""
    return "'" + text.replace("'", "''") + "'"


def _whole_minutes(seconds: float) -> int:
    """Convert seconds to minutes, rounding up."""
    return math.ceil(seconds / 60)


def _shared_values(settings: PipelineSettings) -> dict[str, str]:
    """Return the template values that all services use, the shared shell fragments included."""
    weekly = _whole_minutes(settings.nightly_budget * _WEEKLY_FACTOR)
    values = {
        "source": shell_word(settings.source or ""),
        "source_in_checkout": "yes" * (settings.source or "./").startswith("./"),
        "tests": shell_word(settings.tests or ""),
        "cd": settings.folder and f"cd {shell_word(f'./{settings.folder}')}",
        "store_flag": "" if settings.store_persists else f" --store git:{STORE_BRANCH}",
        "pages": "yes" * settings.pages,
        "weekly_budget": f"{weekly}m" if weekly % 60 else f"{weekly // 60}h",
        "gate_minutes": str(_whole_minutes(settings.gate_budget) + _GATE_EXTRA_MINUTES),
        "nightly_minutes": str(weekly + _NIGHTLY_EXTRA_MINUTES),
    }
    parts = ("scratch", "install", "run_tests", "docs_only", "compare", "push_access", "nightly")
    values["trailers"] = fill_template(f"{settings.service}/trailers.sh", values).rstrip()
    return values | {part: fill_template(f"shell/{part}.sh", values).rstrip() for part in parts}


def github_workflows(settings: PipelineSettings) -> dict[str, str]:
    """Return the text of each GitHub Actions workflow, by file name."""

    def runs_on(variable: str, label: str) -> str:
        return quoted_string(f"${{{{ vars.{variable} || {_github_literal(label)} }}}}")

    values = _shared_values(settings) | {
        "runner": runs_on("PACELINE_RUNNER", settings.runner),
        "gate_runner": runs_on("PACELINE_GATE_RUNNER", settings.gate_runner)
        if settings.gate_runner
        else "",
        "on_branch": quoted_string(
            f"${{{{ github.ref == {_github_literal(f'refs/heads/{settings.branch}')} }}}}"
        ),
    }
    names = ("paceline.yml", "paceline-comment.yml", "paceline-nightly.yml")
    return {name: fill_template(f"github/{name}", values) for name in names}


def gitlab_pipeline(settings: PipelineSettings) -> str:
    """Return the text of the GitLab CI file."""
    values = _shared_values(settings) | {
        "runner": quoted_string(settings.runner),
        "gate_runner": quoted_string(settings.gate_runner) if settings.gate_runner else "",
        "branch": quoted_string(settings.branch),
    }
    return fill_template("gitlab/gitlab-ci.yml", values)


def jenkins_pipeline(settings: PipelineSettings) -> str:
    """Return the text of the Jenkinsfile."""
    values = _shared_values(settings)
    for name in ("tests", "gate", "nightly"):
        script = fill_template(f"jenkins/{name}.sh", values).rstrip()
        # Inside triple quotes, a single quote on its own needs no backslash.
        values[f"{name}_script"] = re.sub(r"\\'(?!\\')", "'", _escape_groovy(script))
    texts = {
        "runner": settings.runner,
        "gate_runner": settings.gate_runner,
        "branch": settings.branch,
    }
    values |= {name: f"'{_escape_groovy(text)}'" if text else "" for name, text in texts.items()}
    return fill_template("jenkins/Jenkinsfile", values)
