"""What a shell may offer for each value. One flag has one meaning, so the name is enough."""

import subprocess
from collections.abc import Callable, Iterable

import click
from click.shell_completion import CompletionItem

Suggest = Callable[[click.Context, str], list[CompletionItem]]

_GIT_SECONDS = 2


def _among(words: Callable[[], Iterable[str]]) -> Suggest:
    return lambda _, typed: [CompletionItem(word) for word in words() if word.startswith(typed)]


def _files(_context: click.Context, typed: str) -> list[CompletionItem]:
    return [CompletionItem(typed, type="file")]


def _folders(_context: click.Context, typed: str) -> list[CompletionItem]:
    return [CompletionItem(typed, type="dir")]


def _refs() -> list[str]:
    places = ("refs/heads", "refs/tags", "refs/remotes")
    command = ["git", "for-each-ref", "--format=%(refname:lstrip=2)", *places]
    try:
        done = subprocess.run(command, capture_output=True, timeout=_GIT_SECONDS, check=True)
    except (OSError, subprocess.SubprocessError):
        return []
    # A shell inserts these unquoted, and a remote may name its branches as it likes.
    names = done.stdout.decode(errors="replace").split()
    return ["HEAD", *(n for n in names if all(c.isalnum() or c in "/._+@-" for c in n))]


def _revisions(context: click.Context, typed: str) -> list[CompletionItem]:
    if context.params.get("files"):
        return _files(context, typed)
    start, dots, _ = typed.rpartition("..")
    return _among(lambda: (start + dots + name for name in _refs()))(context, typed)


def _stores(context: click.Context, typed: str) -> list[CompletionItem]:
    if not typed.startswith("git:"):
        return _folders(context, typed)
    remote = (name.partition("/") for name in _refs())
    branches = [f"git:{name}" for at, _, name in remote if at == "origin" and name != "HEAD"]
    return _among(lambda: branches)(context, typed)


def _tiers() -> Iterable[str]:
    from paceline.model.naming import TIERS

    return TIERS


def _levels() -> Iterable[str]:
    from paceline.model.naming import LEVELS

    return LEVELS


def _backends() -> Iterable[str]:
    from paceline.suites.adapters import BUILT_IN

    return BUILT_IN


def _suites() -> Iterable[str]:
    from paceline.suites.adapters import KINDS

    return (f"{backend}.{kind}" for backend in _backends() for kind in KINDS)


def _dtypes() -> Iterable[str]:
    from paceline.model.suites import DTYPES

    return DTYPES


def _metrics() -> Iterable[str]:
    from paceline.model.metrics import CPU_TIME, PEAK_MEMORY, TIME

    return (metric.name for metric in (TIME, PEAK_MEMORY, CPU_TIME))


def _formats() -> Iterable[str]:
    from paceline.formats.registry import registry

    return registry().names()


def _services() -> Iterable[str]:
    from paceline.scaffold.pipelines import SERVICES

    return SERVICES


# By flag, or by the name of an argument.
_BY_NAME: dict[str, Suggest] = {
    "--tier": _among(_tiers),
    "--level": _among(_levels),
    "--backend": _among(_backends),
    "--suite": _among(_suites),
    "--dtype": _among(_dtypes),
    "--metric": _among(_metrics),
    "--format": _among(_formats),
    "--ci": _among(_services),
    "--ctx": _among(lambda: ("cpu", "cuda")),
    "--engine": _among(lambda: ("ray",)),
    **dict.fromkeys(("base", "head", "good", "bad", "revisions", "--branch"), _revisions),
    **dict.fromkeys(("file", "names", "--source"), _files),
    **dict.fromkeys(("source", "target"), _stores),
}
_BY_METAVAR: dict[str, Suggest] = {
    "FILE": _files,
    "PATH": _files,
    "DIR": _folders,
    "[DIR]": _folders,
    "REV": _revisions,
    "STORE": _stores,
}


def attach(command: click.Command) -> None:
    for param in command.params:
        suggest = _BY_NAME.get(param.opts[-1]) or _BY_METAVAR.get(param.metavar or "")
        if suggest and not isinstance(param.type, click.Choice):
            param.shell_complete = suggest  # type: ignore[method-assign, assignment]
    for below in command.commands.values() if isinstance(command, click.Group) else ():
        attach(below)
