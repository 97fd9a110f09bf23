"""Finds and runs external profilers and binary tools, and says why one cannot be used."""

from paceline.profiling.programs import Unavailable, find_program

PERF, PY_SPY = "perf", "py-spy"
_GIVES = {
    PERF: "native functions and their instructions",
    PY_SPY: "Python and native functions without slowing each call down",
}
_TO_INSTALL = {
    PERF: "to get it, install Linux's perf (on Debian, linux-perf)",
    PY_SPY: "to get it, install Paceline with its `profile` extra",
}
_TO_ALLOW = {
    PERF: "it needs kernel.perf_event_paranoid at 2 or below, and in a container CAP_PERFMON",
    PY_SPY: "it needs ptrace, which in a container is CAP_SYS_PTRACE",
}


class Tools:
    """Tracks which of perf and py-spy work here, and which were needed but do not."""

    def __init__(self, is_remote: bool) -> None:
        self._programs = {name: None if is_remote else find_program(name) for name in _GIVES}
        self._why_not = {
            name: "it cannot be used with --target" if is_remote else advice
            for name, advice in _TO_INSTALL.items()
        }
        self._missed: dict[str, None] = {}

    def has(self, name: str) -> bool:
        return self._programs[name] is not None

    def want(self, name: str) -> str | None:
        """Return a tool's path. If it is unavailable, return None and mention it in `notes`."""
        if not self.has(name):
            self._missed[name] = None
        return self._programs[name]

    def give_up(self, name: str, error: Unavailable) -> None:
        """Stop using a tool that has failed, and keep its error for `notes`."""
        self._programs[name], self._missed[name] = None, None
        self._why_not[name] = f'here it said "{error}"; {_TO_ALLOW[name]}'

    def notes(self) -> list[str]:
        """Return a note on each missed tool: what it would have shown, and how to enable it."""
        return [
            f"{name} would show {_GIVES[name]}; {self._why_not[name]}." for name in self._missed
        ]
