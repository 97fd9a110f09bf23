"""How to reach a git remote from a repository other than the user's checkout."""

import os
import re
from pathlib import Path

from msgspec import Struct

from paceline.model.errors import UsageError
from paceline.sources.git import Git
from paceline.store.files import FOLDERS

_TRANSPORT = r"^(http|credential|url|ssh|protocol)\.|^core\.(sshcommand|askpass|gitproxy)$"
# A repository on this machine has no server's settings, and by default would send every file.
_FILTERING = "git -c uploadpack.allowFilter=true -c uploadpack.allowAnySHA1InWant=true upload-pack"
_STALLED = (("http.lowSpeedLimit", "1"), ("http.lowSpeedTime", "60"))

Setting = tuple[str, str]


class Remote(Struct, frozen=True):
    url: str
    push_url: str
    settings: tuple[Setting, ...] = ()

    @property
    def is_local(self) -> bool:
        return self.url.startswith("file://") or os.path.isabs(self.url)

    def environment(self, name: str, url: str) -> dict[str, str]:
        """Defines the remote `name` for one command, so that no token is saved or shown."""
        settings = [*_STALLED, *self.settings, (f"remote.{name}.url", url)]
        if self.is_local:
            settings.append((f"remote.{name}.uploadpack", _FILTERING))
        first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
        variables = {"GIT_CONFIG_COUNT": str(first + len(settings))}
        for number, (key, value) in enumerate(settings, start=first):
            variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        return variables


def absolute_url(url: str, folder: Path) -> str:
    """Git takes anything with a colon before its first slash for a host, bar a Windows drive."""
    if re.match(r"[^/\\]{2,}:", url):
        return url
    return os.path.abspath(folder / os.path.expanduser(url))


def remote_at(url: str, checkout: Git | None) -> Remote:
    return Remote(url, url, _own_settings(checkout) if checkout else ())


def origin_of(checkout: Git | None, branch: str) -> Remote:
    urls = [
        checkout.attempt("remote", "get-url", *kind, "origin") if checkout else None
        for kind in ((), ("--push",))
    ]
    if checkout is None or not urls[0] or not urls[1]:
        lacks = "this repository has no remote `origin`" if checkout else "this is no git checkout"
        raise UsageError(f"git:{branch} is a branch on origin, but {lacks}; use git:URL#{branch}")
    if _holds_code(checkout, branch):
        raise UsageError(
            f"the branch {branch} holds the project's code; give the store a branch of its own, "
            "such as git:paceline-log"
        )
    url, push_url = (absolute_url(url or "", checkout.folder) for url in urls)
    return Remote(url, push_url, _own_settings(checkout))


def _holds_code(checkout: Git, branch: str) -> bool:
    for ref in (f"refs/remotes/origin/{branch}", f"refs/heads/{branch}"):
        if checkout.attempt("merge-base", "HEAD", ref):
            return not checkout.attempt("ls-tree", ref, "--", *FOLDERS)
    return False


def _own_settings(checkout: Git) -> tuple[Setting, ...]:
    """CI systems leave their token in the checkout's config."""
    listed = checkout.attempt("config", "-z", "--show-scope", "--get-regexp", _TRANSPORT) or ""
    cells = iter(listed.split("\0"))
    entries = ((scope, *entry.partition("\n")) for scope, entry in zip(cells, cells, strict=False))
    return tuple(
        (key, value if valued else "true")
        for scope, key, valued, value in entries
        # The user's own file may set core.sshCommand for this checkout alone.
        if scope in ("local", "worktree") or key.startswith("core.")
    )
