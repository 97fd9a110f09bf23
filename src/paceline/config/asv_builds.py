"""Turns asv.conf.json's build and install commands into a `[build]` table."""

import posixpath
import re
import shlex

from paceline.config.asv import AsvConfig
from paceline.config.build import Build
from paceline.model.errors import UsageError

_DEFAULT_BUILD = "python -m pip wheel --no-deps -w {build_cache_dir} {build_dir}"
_DEFAULT_INSTALL = (
    "python -m pip install --no-deps --ignore-installed {wheel_file}",
    "python -m pip install {wheel_file}",
)
# Commands that only make a wheel and install it, with no setting of the project's own.
_PLAIN_WORDS = re.compile(
    r"python3?|-m|-m(pip|build)|pip|install|wheel|build|setuptools|setup\.py|\.|-[wo]|--outdir"
    r"|--wheel(-dir)?|--no-(deps|index)|--force-reinstall|-[qvU]+|--upgrade|in-dir=\{env_dir\}"
    r"|PIP_NO_BUILD_ISOLATION=\w+|\{(build_cache_dir|build_dir|wheel_file)\}"
)
_PLACEHOLDER = re.compile(r"(\{\{|\}\}|\{\w*\})")
_VARIABLES = ("project", "commit", "conf_dir", "env_dir", "env_name", "env_type")
_SHELL_PLACEHOLDERS = {
    **{f"{{{n}}}": f'"$ASV_{n.upper()}"' for n in (*_VARIABLES, "build_dir", "build_cache_dir")},
    "{wheel_file}": '"$(ls "$ASV_BUILD_CACHE_DIR"/*.whl)"',
    "{{": "'{'",
    "}}": "'}'",
}


def build_from_asv(asv: AsvConfig) -> Build:
    """Return the `[build]` table that does what asv.conf.json asks for.

    Commands that only make and install a wheel are replaced by Paceline's own way to build.
    """
    if asv.project_folder is None:
        return Build()
    try:
        if _only_installs_wheel(asv.build) and _only_installs_wheel(asv.install):
            return Build(requirements=asv.requirements)
        command = _make_shell_line(asv, asv.project_folder)
    except ValueError as error:
        raise UsageError(f"{asv.file}: {error}; fix it, or add [build] to the config") from None
    # A build that is not isolated relies on the tools that asv's environments have.
    tools = ["build"] * bool(re.search(r"-m ?build\b", command))
    tools += ["setuptools", "wheel"] * bool(re.search(r"setup\.py|(?i:isolation)| -n\b", command))
    requirements = tuple(dict.fromkeys([*asv.requirements, *tools]))
    return Build(command=command, requirements=requirements)


def _only_installs_wheel(commands: tuple[str, ...] | None) -> bool:
    """Return whether the commands only make or install a wheel, with no setting of their own."""
    return all(_PLAIN_WORDS.fullmatch(w) for line in commands or () for w in shlex.split(line))


def _make_shell_line(asv: AsvConfig, project_folder: str) -> str:
    """Join asv's build and install commands into one shell line that sets asv's variables."""
    install = asv.install
    needs_wheel = any("{wheel_file}" in line for line in install or ())
    build = asv.build if asv.build is not None else (_DEFAULT_BUILD,) * needs_wheel
    makes_wheel = any("{build_cache_dir}" in line for line in build)
    cache = '"$VIRTUAL_ENV/asv-build-cache"'
    if makes_wheel and install != () and _only_installs_wheel(install):
        cache, install = "{wheel_dir}", ()  # Paceline installs it, with base's dependencies
    elif install is None:
        install = _DEFAULT_INSTALL * makes_wheel
    variables = {
        "ASV": "true",
        "ASV_PROJECT": shlex.quote(asv.project),
        "ASV_COMMIT": "{commit}",
        "ASV_CONF_DIR": _quote_project_path(posixpath.dirname(asv.file)),
        "ASV_BUILD_DIR": _quote_project_path(project_folder),
        "ASV_BUILD_CACHE_DIR": cache,
        "ASV_ENV_DIR": '"$VIRTUAL_ENV"',
        "ASV_ENV_NAME": "paceline",
        "ASV_ENV_TYPE": "virtualenv",
    }
    exports = " ".join(f"{name}={value}" for name, value in variables.items())
    start = [f"export {exports}", 'mkdir -p "$ASV_BUILD_CACHE_DIR"', 'cd "$ASV_BUILD_DIR"']
    return " && ".join([*start, *map(_translate_command, (*build, *install))])


def _quote_project_path(folder: str) -> str:
    """Return a shell word for the absolute path of a folder of the project."""
    return '"$PWD"' + ("" if folder in ("", ".") else shlex.quote(f"/{folder}"))


def _translate_command(line: str) -> str:
    """Translate one of asv's commands into shell syntax.

    asv runs no shell. It splits the words once, and takes leading `in-dir=`, `return-code=` and
    `NAME=` words as settings.
    """
    words, before, accepted = shlex.split(line), [], "0"
    while words and (
        found := re.fullmatch(r"(?s)(in-dir|return-code|[A-Za-z_]\w*)=(.*)", words[0])
    ):
        name, value = found.groups()
        if name == "in-dir":
            before.append(f"cd {_translate_word(value)}")
        elif name != "return-code":
            before.append(f"export {name}={_translate_word(value)}")
        elif re.fullmatch(r"any|\d+(,\d+)*", value):
            accepted = "*" if value == "any" else value.replace(",", "|")
        else:
            raise ValueError(f"{words[0]!r} is neither return-code=any nor a list of numbers")
        del words[0]
    step = " && ".join([*before, " ".join(map(_translate_word, words)) or "true"])
    return (
        f"({step})" if accepted == "0" else f"({step}; case $? in {accepted}) ;; *) exit 1; esac)"
    )


def _translate_word(word: str) -> str:
    """Quote one word of a command for the shell, with asv's placeholders turned into variables."""
    parts = _PLACEHOLDER.split(word)
    for unknown in set(parts[1::2]) - _SHELL_PLACEHOLDERS.keys():
        raise ValueError(f"a command has {unknown}, which is not one of asv's placeholders")
    return (
        "".join(_SHELL_PLACEHOLDERS.get(part) or shlex.quote(part) for part in parts if part)
        or "''"
    )
