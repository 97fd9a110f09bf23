"""Names what a worker does for each request, and the setting that limits its time for that."""

from collections.abc import Mapping
from typing import Any

from paceline.model.units import format_duration
from paceline.worker import protocol

Request = Mapping[str, Any]

_IMPORT_SETTING = "import_timeout in the config"
_CASE_SETTING = "case_timeout in the config"
# By a request's op, or by its action where the op has several. Any other request makes calls.
_PHASES_OF_IMPORTS = {
    "launch": "the start of Python",
    "load": "the import",
    "time_import": "the import of the project",
    "subjects": "the listing of the suite",
    **dict.fromkeys(("locate", "start", "preload", "open_operators", "survey"), "the import"),
}
_PHASES_OF_CASES = {
    "derive": "the search for its cases",
    "cache": "the set-up",
    "prepare": "the set-up or the first call",
    "memory": "the set-up or a call",
    "value": "the set-up or the call",
    "make_fresh": "the set-up",
    "finish": "the tear-down",
    "verify": "the check of the loaded code",
    "compiler": "the compilation",
    "command": "a run of the command",
    "report": "a run of the command",
    **dict.fromkeys(("inspect", "allocations", "profile"), "a profiled call"),
}
_PHASES = {**_PHASES_OF_IMPORTS, **_PHASES_OF_CASES, "fetch_models": "the download"}
_AFTER_SET_UP = {"prepare": "the first call", "memory": "a call", "value": "the call"}


def _key(request: Request) -> str:
    return str(request["action"] if request["op"] in ("search", "built_in") else request["op"])


def phase_of(request: Request, is_set_up: bool | None = None) -> str:
    """Name the work of a request. `is_set_up` says whether the set-up had ended, if known."""
    key = _key(request)
    if key in _AFTER_SET_UP and is_set_up is not None:
        return _AFTER_SET_UP[key] if is_set_up else "the set-up"
    if key == "load":
        return f"the import of {request['file'].removeprefix(protocol.SUITE_MARK)}"
    return _PHASES.get(key, "a call")


def describe_timeout(
    request: Request,
    seconds: float,
    is_set_up: bool | None = None,
    is_built_in: bool = False,
    flag: str = "",
) -> str:
    """Say in which phase a request timed out, and what raises its limit.

    `is_built_in` says that the current case has no source in which to set a `timeout`, and `flag`
    overrides every case's limit.
    """
    key = _key(request)
    if key in _PHASES_OF_IMPORTS:
        setting = _IMPORT_SETTING
    elif key == "fetch_models":
        setting = "build.timeout in the config"
    elif flag:
        setting = flag
    elif key in ("command", "report"):
        setting = "the command's `timeout` in the config"
    else:
        setting = _CASE_SETTING if is_built_in else f"the benchmark's `timeout`, or {_CASE_SETTING}"
    phase = phase_of(request, is_set_up)
    limit = format_duration(seconds)
    return f"timed out in {phase}: no answer within its timeout of {limit}; raise {setting}"
