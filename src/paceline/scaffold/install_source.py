"""Where pipelines install Paceline from: always a URL or a path, never a name on an index."""

import json
import os
import re
from importlib import metadata
from pathlib import Path

from paceline.model.errors import UsageError

_FORMS = "give a git URL such as https://HOST/OWNER/paceline.git@TAG, a wheel's URL, or a path"
_URL = re.compile(r"(?i)(git\+)?(https?|ssh|git|file)://([^/?#]*)([^?#]*)(.*)")
_SCP = re.compile(r"([\w.-]+@[\w.-]+):/?([^@].*)")
_SECRET_PARAMETER = re.compile(r"(?i)[?&#][^=&]*(token|key|sig|secret|pass|auth|cred|jwt)[^=&]*=")
_ARCHIVES = (".whl", ".zip", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar")


def install_source(typed: str, start: Path, checkout: Path) -> str:
    """What to give pip at the top of the checkout. A relative path is typed from `start`."""
    text = re.sub(r"(?i)^paceline\s*@\s*(?=[\w+]+://)", "", typed)
    if scp := _SCP.fullmatch(text):
        text = f"ssh://{scp[1]}/{scp[2]}"
    if "://" in text:
        return _url(text)
    path = Path(os.path.abspath(start / os.path.expanduser(text)))
    is_project = os.path.isfile(path / "pyproject.toml")
    is_archive = text.endswith(_ARCHIVES) and os.path.isfile(path)
    # An absolute path need exist only on the runners.
    if not (is_project or is_archive or (os.path.isabs(text) and not os.path.exists(path))):
        raise UsageError(
            f"--source is no URL, wheel or copy of Paceline, which is on no package index; {_FORMS}"
        )
    inside = path.is_relative_to(checkout)
    return "./" + "/".join(path.relative_to(checkout).parts) if inside else str(path)


def _url(text: str) -> str:
    """No message quotes it, since it may hold a secret."""
    found = _URL.fullmatch(text)
    if not found or re.search(r"\s", text) or not (found[3] or found[2].casefold() == "file"):
        raise UsageError(f"--source is not a URL that pip can install from; {_FORMS}")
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
    """Where this copy came from, if other machines can install from there too."""
    try:
        return recorded_source(metadata.distribution("paceline").read_text("direct_url.json") or "")
    except metadata.PackageNotFoundError:
        return None


def recorded_source(direct_url: str) -> str | None:
    """From pip's record of an installation, pinned to the commit that was installed."""
    try:
        record = json.loads(direct_url)
        url = str(record["url"])
        if "vcs_info" in record:
            url = f"{record['vcs_info']['vcs']}+{url}@{record['vcs_info']['commit_id']}"
        if record.get("subdirectory"):
            url += f"#subdirectory={record['subdirectory']}"
        if re.match(r"(?i)(git\+)?file:|[\w+]+://(localhost|127\.[\d.]+|\[::1\])[:/]", url):
            return None
        return _url(url)
    except (ValueError, LookupError, TypeError, UsageError):
        return None
