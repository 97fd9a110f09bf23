"""Computes the key under which a build is cached, and says why a build is made again."""

import contextlib
import json
import posixpath
import re
from collections.abc import Mapping

from msgspec import Struct, structs

from paceline.builds import python_packages
from paceline.builds.step_runner import StepRunner
from paceline.builds.toolchain import identify_system, identify_tools
from paceline.builds.variables import relevant_variables
from paceline.config.build import Build
from paceline.model.devices import Target
from paceline.model.texts import escape_surrogates
from paceline.sources.packaging import meets_requirements
from paceline.sources.trees import Tree
from paceline.system.folders import Contents, digest, matches_path
from paceline.system.interpreter import Interpreter
from paceline.system.platform import CONFIG_FILE
from paceline.system.workspace import Workspace
from paceline.worker.protocol import PYTEST

_NEVER_BUILT = (CONFIG_FILE, "docs", "doc", ".github", ".gitlab-ci.yml", "README*", "CHANGE*")
_REPORT_SUFFIXES = (".json", ".xml", ".md", ".html", ".log", ".txt")
_NOT_REPORTS = (
    *("CMakeLists.txt", "CMake*Presets.json", "meson_options.txt", "conanfile.txt", "vcpkg*.json"),
    *("*requirements*.txt", "constraints*.txt", "package*.json", "pom.xml"),
)
# Every command from asv is given ASV_COMMIT, and few read it.
_USES_COMMIT = re.compile(r"(?<!ASV_COMMIT=)\{commit\}|\$\{?ASV_COMMIT")
_MAX_NAMES_SHOWN = 3
# Enough to tell that a value changed, and too little to confirm a guess at a password.
_RECORDED_DIGITS = 4

# What a build depends on besides its sources: a name that a message can use -> a digest.
Conditions = dict[str, str]


class BuildRequest(Struct, frozen=True):
    """What to build for one side, and with which interpreter and settings."""

    tree: Tree
    build: Build
    interpreter: Interpreter
    env: dict[str, str]  # the variables that `[env]` and the side's flags set
    with_dependencies: bool  # false where the environments are what is compared
    target: Target | None = None  # the device that it is made for


def affects_build(name: str, request: BuildRequest) -> bool:
    """Return whether a change to this file of the tree can change the build.

    Documentation, benchmarks and untracked reports cannot, unless the build command names them.
    """
    tree, build = request.tree, request.build
    path = name.removeprefix(tree.prefix)
    if matches_path(path, build.ignore):
        return False
    is_output = name in tree.untracked and "/" not in path and path.endswith(_REPORT_SUFFIXES)
    suite = [str(each.path) for style, each in tree.layout.folders.items() if style != PYTEST]
    unused = (*_NEVER_BUILT, *([] if build.in_place else suite))
    if matches_path(path, unused) or (is_output and not matches_path(path, _NOT_REPORTS)):
        return posixpath.basename(path) in re.findall(r"[\w.+-]+", build.command or "")
    return True


def sources_key(request: BuildRequest) -> str:
    """Return a digest of the files that affect the build, and of the commit if it uses that."""
    contents: Contents = {
        n: c for n, c in request.tree.contents.items() if affects_build(n, request)
    }
    commit = request.tree.commit if _USES_COMMIT.search(request.build.command or "") else None
    return digest(request.tree.prefix, contents, commit)


def read_conditions(
    request: BuildRequest, env: Mapping[str, str], workspace: Workspace
) -> Conditions:
    """Return digests of the settings, tools and packages here that the build can depend on.

    `env` holds the variables that the build command will get.
    """
    build, interpreter = request.build, request.interpreter
    variables = relevant_variables(env, request.env, build)
    texts = [build.command or "", build.fetch or "", *variables.values()]
    every_program = "PATH" not in build.ignore_variables
    # The lists of variables count too: a build made while one was ignored may have used any value.
    table = structs.replace(build, mode="", fetch=None, ignore=(), timeout=0.0)
    # A command of the user's may write the environment's path into what it builds.
    place = (interpreter, request.with_dependencies) if build.command else None
    return {
        "the [build] table": digest(table),
        "the interpreter": digest(interpreter.build, place),
        **{f"the variable {name}": digest(value) for name, value in sorted(variables.items())},
        **identify_tools(env, texts, every_program, request.tree.root, workspace),
        **python_packages.identify_installed(interpreter),
        **identify_system(),
    }


def read_downloads(request: BuildRequest, runner: StepRunner, workspace: Workspace) -> Conditions:
    """Return the versions of the build tools that pip would download. This may ask the index."""
    build, interpreter = request.build, request.interpreter
    isolated = python_packages.isolated_requirements(request.tree.root, build)
    found = python_packages.identify_downloads(isolated, True, interpreter, runner, workspace)
    added = build.requirements if build.command and request.with_dependencies else ()
    if not meets_requirements(added, interpreter):
        more = python_packages.identify_downloads(added, False, interpreter, runner, workspace)
        found |= {name: found.get(name, "") + version for name, version in more.items()}
    return found


def record_conditions(sources: str, conditions: Conditions, workspace: Workspace) -> list[str]:
    """Save the conditions of this build, and return those that changed since the last one.

    `sources` is the key of the sources; only builds of the same sources are compared.
    """
    now = {name: digest(value)[:_RECORDED_DIGITS] for name, value in conditions.items()}
    before = now
    with workspace.entry("conditions", sources) as entry:
        with contextlib.suppress(OSError, ValueError):
            before = json.loads((entry / "latest.json").read_bytes())
        (entry / "latest.json").write_text(json.dumps(now))
    return [name for name in now | before if now.get(name) != before.get(name)]


def reason_to_rebuild(changed: list[str]) -> str:
    """Return a clause that names the changed conditions, to end the "Building ..." message.

    It is empty if nothing changed, as for a first build.
    """
    names = changed[:_MAX_NAMES_SHOWN]
    if len(changed) > _MAX_NAMES_SHOWN:
        names.append(f"{len(changed) - _MAX_NAMES_SHOWN} more")
    listed = " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))
    return listed and escape_surrogates(
        f", since the last build of these sources differs in {listed}"
    )
