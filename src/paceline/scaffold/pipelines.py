"""The text of each CI service's pipelines, with users' values quoted for where they land."""

import json
import math
import re
import shlex

from msgspec import Struct

from paceline.scaffold.sample_files import fill_template

SERVICES = ("github", "gitlab", "jenkins")
LOG_BRANCH = "paceline-log"

_WEEKLY_FACTOR = 4
# Budgets leave out installing and building.
_GATE_SPARE_MINUTES, _NIGHTLY_SPARE_MINUTES = 60, 120


class Plan(Struct, frozen=True):
    """Each text is one line."""

    service: str
    source: str | None  # None leaves it to the CI variable PACELINE_SOURCE
    runner: str
    gate_runner: str | None
    tests: str | None
    branch: str
    folder: str  # from the checkout to the project; empty at the top
    gate_budget: float
    nightly_budget: float
    lasting_store: bool  # whether the config's store outlives a job's checkout
    pages: bool
    site_url: str | None


def shell_word(text: str) -> str:
    """Each `$` stands apart from what follows it, so that no CI service sees an expression."""
    pieces = filter(None, re.split(r"([$`'\\])", text))
    return "".join(f"\\{piece}" if piece in "$`'\\" else shlex.quote(piece) for piece in pieces)


def quoted(text: str) -> str:
    """A string of YAML or TOML."""
    return json.dumps(text, ensure_ascii=False)


def _in_groovy(text: str) -> str:
    """For single quotes, within which Groovy leaves `$` alone. It reads `\\u` even after `\\`."""
    return text.replace("\\", "\\\\").replace("\\u", "\\\\165").replace("'", "\\'")


def _in_expression(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _minutes(seconds: float) -> int:
    return math.ceil(seconds / 60)


def _shared_values(plan: Plan) -> dict[str, str]:
    weekly = _minutes(plan.nightly_budget * _WEEKLY_FACTOR)
    values = {
        "source": shell_word(plan.source or ""),
        "source_in_checkout": "yes" * (plan.source or "./").startswith("./"),
        "tests": shell_word(plan.tests or ""),
        "cd": plan.folder and f"cd {shell_word(f'./{plan.folder}')}",
        "store_flag": "" if plan.lasting_store else f" --store git:{LOG_BRANCH}",
        "pages": "yes" * plan.pages,
        "weekly_budget": f"{weekly}m" if weekly % 60 else f"{weekly // 60}h",
        "gate_minutes": str(_minutes(plan.gate_budget) + _GATE_SPARE_MINUTES),
        "nightly_minutes": str(weekly + _NIGHTLY_SPARE_MINUTES),
    }
    parts = ("scratch", "install", "run_tests", "docs_only", "compare", "push_access", "nightly")
    values["trailers"] = fill_template(f"{plan.service}/trailers.sh", values).rstrip()
    return values | {part: fill_template(f"shell/{part}.sh", values).rstrip() for part in parts}


def github_workflows(plan: Plan) -> dict[str, str]:
    def runs_on(variable: str, label: str) -> str:
        return quoted(f"${{{{ vars.{variable} || {_in_expression(label)} }}}}")

    values = _shared_values(plan) | {
        "runner": runs_on("PACELINE_RUNNER", plan.runner),
        "gate_runner": runs_on("PACELINE_GATE_RUNNER", plan.gate_runner)
        if plan.gate_runner
        else "",
        "on_branch": quoted(
            f"${{{{ github.ref == {_in_expression(f'refs/heads/{plan.branch}')} }}}}"
        ),
    }
    names = ("paceline.yml", "paceline-comment.yml", "paceline-nightly.yml")
    return {name: fill_template(f"github/{name}", values) for name in names}


def gitlab_pipeline(plan: Plan) -> str:
    values = _shared_values(plan) | {
        "runner": quoted(plan.runner),
        "gate_runner": quoted(plan.gate_runner) if plan.gate_runner else "",
        "branch": quoted(plan.branch),
    }
    return fill_template("gitlab/gitlab-ci.yml", values)


def jenkins_pipeline(plan: Plan) -> str:
    values = _shared_values(plan)
    for name in ("tests", "gate", "nightly"):
        script = fill_template(f"jenkins/{name}.sh", values).rstrip()
        # Within three quotes, a lone one needs no backslash.
        values[f"{name}_script"] = re.sub(r"\\'(?!\\')", "'", _in_groovy(script))
    texts = {"runner": plan.runner, "gate_runner": plan.gate_runner, "branch": plan.branch}
    values |= {name: f"'{_in_groovy(text)}'" if text else "" for name, text in texts.items()}
    return fill_template("jenkins/Jenkinsfile", values)
