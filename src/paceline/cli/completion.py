"""Answers a shell's requests for tab completion. It is imported only when a shell asks."""

import subprocess
from collections.abc import Callable, Iterable
from itertools import pairwise

import click
from click.shell_completion import (
    BashComplete,
    CompletionItem,
    FishComplete,
    ShellComplete,
    ZshComplete,
    add_completion_class,
)

Suggest = Callable[[click.Context, str], list[CompletionItem]]

_GIT_SECONDS = 2
_WORD_BREAKS = ("=", ":")  # at which bash splits a word


def _suggest_from(words: Callable[[], Iterable[str]]) -> Suggest:
    """Return a completer that offers those of `words()` that start with the typed text."""
    return lambda _, typed: [CompletionItem(word) for word in words() if word.startswith(typed)]


def _suggest_files(_context: click.Context, typed: str) -> list[CompletionItem]:
    return [CompletionItem(typed, type="file")]


def _suggest_folders(_context: click.Context, typed: str) -> list[CompletionItem]:
    return [CompletionItem(typed, type="dir")]


def _list_git_refs() -> list[str]:
    """Return HEAD and the names of branches and tags, or nothing outside a repository."""
    places = ("refs/heads", "refs/tags", "refs/remotes")
    command = ["git", "for-each-ref", "--format=%(refname:lstrip=2)", *places]
    try:
        done = subprocess.run(command, capture_output=True, timeout=_GIT_SECONDS, check=True)
    except (OSError, subprocess.SubprocessError):
        return []
    # A shell inserts these unquoted, so a remote's branch with special characters is left out.
    names = done.stdout.decode(errors="replace").split()
    return ["HEAD", *(n for n in names if all(c.isalnum() or c in "/._+@-" for c in n))]


def _suggest_revisions(context: click.Context, typed: str) -> list[CompletionItem]:
    """Offer branches and tags, also after `A..`. With `--files`, offer files instead."""
    if context.params.get("files"):
        return _suggest_files(context, typed)
    start, dots, _ = typed.rpartition("..")
    return _suggest_from(lambda: (start + dots + name for name in _list_git_refs()))(context, typed)


def _suggest_stores(context: click.Context, typed: str) -> list[CompletionItem]:
    """Offer origin's branches after `git:`, and otherwise folders."""
    if not typed.startswith("git:"):
        return _suggest_folders(context, typed)
    remote = (name.partition("/") for name in _list_git_refs())
    branches = [f"git:{name}" for at, _, name in remote if at == "origin" and name != "HEAD"]
    return _suggest_from(lambda: branches)(context, typed)


def _list_tiers() -> Iterable[str]:
    from paceline.model.naming import TIERS

    return TIERS


def _list_levels() -> Iterable[str]:
    from paceline.model.naming import LEVELS

    return LEVELS


def _list_backends() -> Iterable[str]:
    from paceline.suites.adapters import BUILT_IN

    return BUILT_IN


def _list_suites() -> Iterable[str]:
    from paceline.suites.adapters import COMPILE_SUITE, KINDS

    return (*(f"{name}.{kind}" for name in _list_backends() for kind in KINDS), COMPILE_SUITE)


def _list_dtypes() -> Iterable[str]:
    from paceline.model.suites import DTYPES

    return DTYPES


def _list_metrics() -> Iterable[str]:
    from paceline.model.metrics import CPU_TIME, PEAK_MEMORY, TIME

    return (metric.name for metric in (TIME, PEAK_MEMORY, CPU_TIME))


def _list_formats() -> Iterable[str]:
    from paceline.formats.registry import registry

    return registry().names()


def _list_ci_services() -> Iterable[str]:
    from paceline.scaffold.pipelines import SERVICES

    return SERVICES


# A flag means the same in every command, so its name, or an argument's, is enough to go by.
_BY_NAME: dict[str, Suggest] = {
    "--tier": _suggest_from(_list_tiers),
    "--level": _suggest_from(_list_levels),
    "--backend": _suggest_from(_list_backends),
    "--suite": _suggest_from(_list_suites),
    "--dtype": _suggest_from(_list_dtypes),
    "--metric": _suggest_from(_list_metrics),
    "--format": _suggest_from(_list_formats),
    "--ci": _suggest_from(_list_ci_services),
    "--ctx": _suggest_from(lambda: ("cpu", "cuda")),
    "--engine": _suggest_from(lambda: ("ray",)),
    **dict.fromkeys(("base", "head", "good", "bad", "revisions", "--branch"), _suggest_revisions),
    **dict.fromkeys(("file", "names", "--source"), _suggest_files),
    **dict.fromkeys(("source", "target"), _suggest_stores),
}
_BY_METAVAR: dict[str, Suggest] = {
    "FILE": _suggest_files,
    "PATH": _suggest_files,
    "DIR": _suggest_folders,
    "[DIR]": _suggest_folders,
    "REV": _suggest_revisions,
    "STORE": _suggest_stores,
}


def attach_suggestions(command: click.Command) -> None:
    """Give the parameters of a command and of its subcommands their completers."""
    for param in command.params:
        suggest = _BY_NAME.get(param.opts[-1]) or _BY_METAVAR.get(param.metavar or "")
        if suggest and not isinstance(param.type, click.Choice):
            param.shell_complete = suggest  # type: ignore[method-assign, assignment]
    for subcommand in command.commands.values() if isinstance(command, click.Group) else ():
        attach_suggestions(subcommand)


class _WholeWordCompletion(ShellComplete):
    """Completes `--tier=p` to `--tier=pr`, for shells that replace the whole word."""

    def get_completions(self, args: list[str], incomplete: str) -> list[CompletionItem]:
        """Put the flag back before each value, since click offers the value alone."""
        flag, equals, _ = incomplete.partition("=")
        start = flag + equals if equals and flag.startswith("-") else ""
        items = super().get_completions(args, incomplete)
        return [CompletionItem(start + item.value, item.type, item.help) for item in items]


class _Zsh(_WholeWordCompletion, ZshComplete):
    pass


class _Fish(_WholeWordCompletion, FishComplete):
    pass


class _Bash(_WholeWordCompletion, BashComplete):
    def get_completions(self, args: list[str], incomplete: str) -> list[CompletionItem]:
        """Complete a word such as `git:log`, which bash passes in pieces and replaces in part."""
        *before, word = _rejoin_words([*args, incomplete])
        kept = max(map(word.rfind, _WORD_BREAKS)) + 1
        items = super().get_completions(before, word)
        return [CompletionItem(item.value[kept:], item.type) for item in items]


def _rejoin_words(pieces: list[str]) -> list[str]:
    """Join the pieces of the words that bash split at `=` or `:`."""
    words = pieces[:1]
    for previous, piece in pairwise(pieces):
        if piece in _WORD_BREAKS or previous in _WORD_BREAKS:
            words[-1] += piece
        else:
            words.append(piece)
    return words


def prepare_completion(program: click.Command) -> None:
    """Make the program answer a shell's request for completions."""
    for shell in (_Bash, _Zsh, _Fish):
        add_completion_class(shell)
    attach_suggestions(program)
