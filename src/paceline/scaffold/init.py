"""`init`: a config, a first benchmark and pipelines. It only ever creates files."""

import contextlib
import os
import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from paceline.config.settings import load_config
from paceline.config.toml_file import read_toml
from paceline.model.errors import UsageError, suggestion
from paceline.scaffold import pipelines, project_detection
from paceline.scaffold.install_source import install_source, own_source
from paceline.scaffold.next_steps import ci_steps, config_steps
from paceline.scaffold.pipelines import LOG_BRANCH, SERVICES, Plan, quoted
from paceline.scaffold.sample_files import fill_template
from paceline.sources.git import Git, find_repository
from paceline.sources.layouts import has_benchmarks
from paceline.system.platform import CONFIG_FILE, has_benchmark_files

_RUNNER = "paceline"
_MAX_TEXT, _MAX_LABEL = 2_000, 100
_LASTING = re.compile(r"(?i)git:|s3:|[/~]")
_BESIDE = {".gitlab-ci.yml": ".gitlab-ci.paceline.yml", "Jenkinsfile": "Jenkinsfile.paceline"}


class Initialised(Struct, frozen=True):
    """Paths are as seen from the folder where it ran."""

    written: tuple[str, ...]
    kept: tuple[str, ...]
    steps: tuple[str, ...]  # what is left for the user to do; each may have several lines


def init(
    path: str | os.PathLike[str] = ".",
    *,
    ci: str | None = None,
    source: str | None = None,
    runner: str | None = None,
    gate_runner: str | None = None,
    tests: str | None = None,
    branch: str | None = None,
) -> Initialised:
    if ci is None and any(v is not None for v in (source, runner, gate_runner, tests, branch)):
        raise UsageError("these options are for the pipelines; add --ci github, gitlab or jenkins")
    start = Path(path).resolve()
    git = find_repository(start, required=False)
    root = project_detection.project_root(start, git.folder if git else start)
    checkout = git.folder if git else root
    config, config_file = load_config(root), _config_file(root)
    files: dict[Path, str] = {}
    kept, steps = [], []

    plan = None
    if ci is not None:
        ci = _service(ci)
        pages = not project_detection.publishes_pages(checkout, ci)
        if source is not None:
            source = install_source(_line("--source", source), start, checkout)
        plan = Plan(
            service=ci,
            source=source or own_source(),
            runner=_RUNNER if runner is None else _label("--runner", runner),
            gate_runner=None if gate_runner is None else _label("--gate-runner", gate_runner),
            tests=project_detection.tests_command(root)
            if tests is None
            else _line("--tests", tests),
            branch=_branch(
                project_detection.default_branch(git) if branch is None else branch, start
            ),
            folder=_folder(root, checkout),
            gate_budget=config.budget,
            nightly_budget=config.nightly.budget,
            lasting_store=config_file is None or bool(_LASTING.match(config.store or "")),
            pages=pages,
            site_url=project_detection.github_pages_url(git) if pages and ci == "github" else None,
        )

    if config_file is None:
        files[root / CONFIG_FILE] = _config_text(plan)
    else:
        kept.append(config_file)
        steps += config_steps(config_file.name, config, plan) if plan else []

    benchmarks = root / config.benchmarks
    if has_benchmark_files(benchmarks):
        kept.append(benchmarks)
    elif not has_benchmarks(root, config):
        files[benchmarks / "bench_first.py"] = fill_template("bench_first.py", {})
        steps.append(f"Replace the benchmark in {config.benchmarks}/bench_first.py with your own.")
    steps.append("Try it: `paceline list`, then commit and run `paceline compare HEAD`.")

    if plan:
        pipeline_files = _pipeline_files(plan, checkout)
        files |= pipeline_files
        own = {file.name for file in pipeline_files}
        kept += [checkout / usual for usual, beside in _BESIDE.items() if beside in own]
        standing = [file.name for file in pipeline_files if os.path.lexists(file)]
        if standing:
            steps.append(f"To have {', '.join(standing)} written anew, delete and run init again.")
        if len(standing) < len(pipeline_files):
            steps += ci_steps(plan, next(iter(pipeline_files)).name)
    else:
        steps.append("For pipelines, run `paceline init --ci github`, `gitlab` or `jenkins`.")

    written = _create(files)
    kept += [file for file in files if file not in written]
    return Initialised(
        tuple(os.path.relpath(file, start) for file in written),
        tuple(os.path.relpath(file, start) for file in kept),
        tuple(steps),
    )


def _service(typed: str) -> str:
    if (name := typed.strip().casefold()) not in SERVICES:
        way_out = suggestion(name, SERVICES, "write github, gitlab or jenkins")
        raise UsageError(f"--ci {typed[:60]!r} is not a CI service that init knows; {way_out}")
    return name


def _line(what: str, typed: str, longest: int = _MAX_TEXT) -> str:
    text = typed.strip()
    if not 0 < len(text) <= longest or not _is_printable(text):
        raise UsageError(f"{what} must be one line of 1 to {longest:,} printable characters")
    return text


def _is_printable(text: str) -> bool:
    return not any(unicodedata.category(c) in ("Cc", "Cf", "Cs", "Cn", "Zl", "Zp") for c in text)


def _label(flag: str, typed: str) -> str:
    label = _line(flag, typed, _MAX_LABEL)
    if "," in label or "$" in label:
        raise UsageError(f"{flag} takes one label, with no comma or dollar sign")
    return label


def _branch(typed: str, start: Path) -> str:
    name = _line("--branch", typed).removeprefix("refs/heads/")
    if name == LOG_BRANCH or Git(start).attempt("check-ref-format", f"refs/heads/{name}") is None:
        raise UsageError(f"{name[:60]!r} cannot be the default branch; pass --branch main")
    return name


def _folder(root: Path, checkout: Path) -> str:
    folder = "/".join(root.relative_to(checkout).parts)
    if not _is_printable(folder):
        raise UsageError(f"a pipeline cannot name the folder {folder!r}; rename it")
    return folder


def _config_file(root: Path) -> Path | None:
    if os.path.lexists(root / CONFIG_FILE):
        return root / CONFIG_FILE
    pyproject = root / "pyproject.toml"
    tools = read_toml(pyproject, pyproject.name).get("tool") if pyproject.exists() else None
    return pyproject if isinstance(tools, dict) and "paceline" in tools else None


def _config_text(plan: Plan | None) -> str:
    ci, site_url = (plan.service, plan.site_url) if plan else ("", None)
    values = {
        "ci": ci,
        "forge": ci if ci in ("github", "gitlab") else "",
        "log_branch": LOG_BRANCH,
        "testbed": quoted(plan.runner) if plan else "",
        "site_url": f"url = {quoted(site_url)}" if site_url else '# url = "https://..."',
    }
    return fill_template(CONFIG_FILE, values)


def _pipeline_files(plan: Plan, checkout: Path) -> dict[Path, str]:
    if plan.service == "github":
        workflows = pipelines.github_workflows(plan)
        return {checkout / ".github/workflows" / name: text for name, text in workflows.items()}
    if plan.service == "gitlab":
        usual, text = checkout / ".gitlab-ci.yml", pipelines.gitlab_pipeline(plan)
    else:
        usual, text = checkout / "Jenkinsfile", pipelines.jenkins_pipeline(plan)
    is_taken = os.path.lexists(usual) and not project_detection.is_own_pipeline(usual)
    return {checkout / _BESIDE[usual.name] if is_taken else usual: text}


def _create(files: Mapping[Path, str]) -> list[Path]:
    """All of those that do not exist, or none."""
    created: list[Path] = []
    folders: list[Path] = []
    try:
        for file, text in files.items():
            if os.path.lexists(file):
                continue
            for folder in reversed(file.parents):
                if not folder.is_dir():
                    folder.mkdir()
                    folders.append(folder)
            with file.open("x", encoding="utf-8", newline="\n") as stream:
                created.append(file)
                stream.write(text)
    except OSError as error:
        with contextlib.suppress(OSError):
            for made in created:
                made.unlink()
            for made in reversed(folders):
                made.rmdir()
        problem = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise UsageError(
            f"cannot write to {error.filename or file}: {problem}; nothing was written"
        ) from None
    return created
