"""Works out the key under which a build is cached, and says how two keys differ."""

import contextlib
import json
import posixpath
import re
from collections.abc import Mapping

from msgspec import Struct, structs

from paceline.builds import python_packages
from paceline.builds.step_runner import Steps
from paceline.builds.toolchain import identify_system, identify_tools
from paceline.builds.variables import relevant_variables
from paceline.config.settings import Build
from paceline.model.devices import Target
from paceline.model.texts import storable
from paceline.sources.packaging import satisfied
from paceline.sources.trees import Tree
from paceline.system.folders import Contents, covered, digest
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
_MOST_NAMED = 3
# Enough to tell that a value changed, and too little to confirm a guess at a password.
_RECORDED_DIGITS = 4

Conditions = dict[str, str]  # what a build depends on besides its sources: a name -> a digest


class Recipe(Struct, frozen=True):
    """The build that a side asks for."""

    tree: Tree
    build: Build
    interpreter: Interpreter
    env: dict[str, str]  # the side's settings
    with_dependencies: bool  # false where the environments are what is compared
    target: Target | None = None  # the device that it is made for


def is_source(name: str, recipe: Recipe) -> bool:
    """Whether a file of the tree can change the build."""
    tree, build = recipe.tree, recipe.build
    path = name.removeprefix(tree.prefix)
    if covered(path, build.ignore):
        return False
    is_output = name in tree.untracked and "/" not in path and path.endswith(_REPORT_SUFFIXES)
    suite = [str(each.path) for style, each in tree.layout.folders.items() if style != PYTEST]
    unused = (*_NEVER_BUILT, *([] if build.in_place else suite))
    if covered(path, unused) or (is_output and not covered(path, _NOT_REPORTS)):
        return posixpath.basename(path) in re.findall(r"[\w.+-]+", build.command or "")
    return True


def sources_key(recipe: Recipe) -> str:
    contents: Contents = {n: c for n, c in recipe.tree.contents.items() if is_source(n, recipe)}
    commit = recipe.tree.commit if _USES_COMMIT.search(recipe.build.command or "") else None
    return digest(recipe.tree.prefix, contents, commit)


def read_conditions(recipe: Recipe, env: Mapping[str, str], workspace: Workspace) -> Conditions:
    """Identify all that is on this machine. `env` is what the build's command will be given."""
    build, interpreter = recipe.build, recipe.interpreter
    variables = relevant_variables(env, recipe.env, build)
    texts = [build.command or "", build.fetch or "", *variables.values()]
    every_program = "PATH" not in build.ignore_variables
    # The lists of variables count too: a build made while one was ignored may have used any value.
    table = structs.replace(build, mode="", fetch=None, ignore=(), timeout=0.0)
    # A command of the user's may write the environment's place into what it builds.
    place = (interpreter, recipe.with_dependencies) if build.command else None
    return {
        "the [build] table": digest(table),
        "the interpreter": digest(interpreter.build, place),
        **{f"the variable {name}": digest(value) for name, value in sorted(variables.items())},
        **identify_tools(env, texts, every_program, recipe.tree.root, workspace),
        **python_packages.identify_installed(interpreter),
        **identify_system(),
    }


def read_downloads(recipe: Recipe, steps: Steps, workspace: Workspace) -> Conditions:
    """Identify the build tools that pip would fetch. This may ask the package index."""
    build, interpreter = recipe.build, recipe.interpreter
    isolated = python_packages.isolated_requirements(recipe.tree.root, build)
    found = python_packages.identify_downloads(isolated, True, interpreter, steps, workspace)
    added = build.requirements if build.command and recipe.with_dependencies else ()
    if not satisfied(added, interpreter):
        more = python_packages.identify_downloads(added, False, interpreter, steps, workspace)
        found |= {name: found.get(name, "") + version for name, version in more.items()}
    return found


def record_conditions(sources: str, conditions: Conditions, workspace: Workspace) -> list[str]:
    """Note what these sources are being built under, and return what differed the last time."""
    now = {name: digest(value)[:_RECORDED_DIGITS] for name, value in conditions.items()}
    before = now
    with workspace.entry("conditions", sources) as entry:
        with contextlib.suppress(OSError, ValueError):
            before = json.loads((entry / "latest.json").read_bytes())
        (entry / "latest.json").write_text(json.dumps(now))
    return [name for name in now | before if now.get(name) != before.get(name)]


def reason_to_rebuild(changed: list[str]) -> str:
    """Return the end of the sentence that announces a build; it is empty for a first build."""
    names = changed[:_MOST_NAMED]
    if len(changed) > _MOST_NAMED:
        names.append(f"{len(changed) - _MOST_NAMED} more")
    listed = " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))
    return listed and storable(f", since the last build of these sources differs in {listed}")
