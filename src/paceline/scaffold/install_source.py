"""Works out where pipelines install Paceline from: a URL or a path, never a name on an index."""

import json
import os
import re
from importlib import metadata
from pathlib import Path

from paceline.model.errors import UsageError

_ADVICE = "give a git URL such as https://HOST/OWNER/paceline.git@TAG, a wheel's URL, or a path"
_URL = re.compile(r"(?i)(git\+)?(https?|ssh|git|file)://([^/?#]*)([^?#]*)(.*)")
_SCP = re.compile(r"([\w.-]+@[\w.-]+):/?([^@].*)")
_SECRET_PARAMETER = re.compile(r"(?i)[?&#][^=&]*(token|key|sig|secret|pass|auth|cred|jwt)[^=&]*=")
_ARCHIVES = (".whl", ".zip", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar")


def install_source(typed: str, start: Path, checkout: Path) -> str:
    """Turn the value of `--source` into what pip is given at the top of the checkout.

    A relative path is taken to start from `start`.
    """
    text = re.sub(r"(?i)^paceline\s*@\s*(?=[\w+]+://)", "", typed)
    if scp := _SCP.fullmatch(text):
        text = f"ssh://{scp[1]}/{scp[2]}"
    if "://" in text:
        return _pip_url(text)
    path = Path(os.path.abspath(start / os.path.expanduser(text)))
    is_project = os.path.isfile(path / "pyproject.toml")
    is_archive = text.endswith(_ARCHIVES) and os.path.isfile(path)
    # An absolute path need exist only on the runners.
    if not (is_project or is_archive or (os.path.isabs(text) and not os.path.exists(path))):
        raise UsageError(
            "--source is not a URL, a wheel or a copy of Paceline, and Paceline is on no package "
            f"index; {_ADVICE}"
        )
    inside = path.is_relative_to(checkout)
    return "./" + "/".join(path.relative_to(checkout).parts) if inside else str(path)


def _pip_url(text: str) -> str:
    """Return a URL in the form that pip needs; raise `UsageError` if it is invalid or has a secret.

    No message quotes the URL, since it may hold a secret.
    """
    found = _URL.fullmatch(text)
    if not found or re.search(r"\s", text) or not (found[3] or found[2].casefold() == "file"):
        raise UsageError(f"--source is not a URL that pip can install from; {_ADVICE}")
    git, scheme, host, path, rest = found[1], found[2].casefold(), *found.group(3, 4, 5)
    user = host.rpartition("@")[0]
    # A password with a slash in it reads as a port.
    has_password = ":" in user or re.search(r":\d*[^\d\]:][^\]]*$", host.rpartition("@")[2])
    if has_password or (user and scheme != "ssh") or _SECRET_PARAMETER.search(rest):
        raise UsageError(
            "--source holds a credential, which would be committed with the pipeline; leave it "
            "out and give the runners access, or put a wheel into the repository and name that"
        )
    is_repository = git or not (path.endswith(_ARCHIVES) or scheme == "file")
    return f"{'git+' * bool(is_repository)}{scheme}://{host}{path}{rest}"


def own_source() -> str | None:
    """Return where this copy of Paceline was installed from, if other machines can use that too."""
    try:
        return recorded_source(metadata.distribution("paceline").read_text("direct_url.json") or "")
    except metadata.PackageNotFoundError:
        return None


def recorded_source(direct_url: str) -> str | None:
    """Return the URL in pip's `direct_url.json`, pinned to the commit that was installed.

    Return None if the record is invalid, or the URL is local or has a secret.
    """
    try:
        record = json.loads(direct_url)
        url = str(record["url"])
        if "vcs_info" in record:
            url = f"{record['vcs_info']['vcs']}+{url}@{record['vcs_info']['commit_id']}"
        if record.get("subdirectory"):
            url += f"#subdirectory={record['subdirectory']}"
        if re.match(r"(?i)(git\+)?file:|[\w+]+://(localhost|127\.[\d.]+|\[::1\])[:/]", url):
            return None
        return _pip_url(url)
    except (ValueError, LookupError, TypeError, UsageError):
        return None
