"""Web addresses: of a repository, of its commits, and of the dashboard's views."""

import re

_HOST = r"(?P<host>[\w.-]{2,})"
_PATH = r"/*(?P<path>[\w.~%+/-]+?)(?:\.git)?/*"
_WEB = re.compile(rf"(?i)(?P<scheme>https?)://(?:[^/]*@)?{_HOST}(?P<port>:\d+)?/{_PATH}")
_SSH = re.compile(rf"(?i)(?:ssh|git|git\+ssh)://(?:[^/]*@)?{_HOST}(?::\d+)?/{_PATH}")
_SCP = re.compile(rf"(?:[^/]*@)?{_HOST}:(?!//){_PATH}")


def web_address(remote: str) -> str | None:
    """Return the web address of a git remote, or None if it has none.

    It is built from the host and path alone, so that no user name or token gets published.
    """
    if found := _WEB.fullmatch(remote):
        return f"{found['scheme'].lower()}://{found['host']}{found['port'] or ''}/{found['path']}"
    found = _SSH.fullmatch(remote) or _SCP.fullmatch(remote)
    # A host without a dot is an alias in somebody's ssh settings.
    return f"https://{found['host']}/{found['path']}" if found and "." in found["host"] else None


def page_templates(repository: str) -> tuple[str, str]:
    """Return URL templates for a commit, `{bad}`, and for the range after `{good}` up to it."""
    host = repository.split("/")[2].lower()
    if host == "bitbucket.org":
        return f"{repository}/commits/{{bad}}", f"{repository}/branches/compare/{{bad}}%0D{{good}}"
    base = f"{repository}/-" if "gitlab" in host else repository
    return f"{base}/commit/{{bad}}", f"{base}/compare/{{good}}...{{bad}}"


def alert_link(site: str, alert: str) -> str:
    """Return the address of an alert's page on the dashboard at `site`."""
    page = site if site.endswith(("/", ".html")) else f"{site}/"
    return f"{page}#/alert/{alert}"
