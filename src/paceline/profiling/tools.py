"""Which outside profilers work here, and what to tell the user about the others."""

from paceline.profiling.programs import Unavailable, find_program

PERF, PY_SPY = "perf", "py-spy"
_GIVES = {
    PERF: "native functions and their instructions",
    PY_SPY: "Python and native functions without the cost of following each call",
}
_TO_INSTALL = {
    PERF: "install Linux's perf (Debian: linux-perf)",
    PY_SPY: "install Paceline's extra `profile`",
}
_TO_ALLOW = {
    PERF: "it needs kernel.perf_event_paranoid at 2 or below, and in a container CAP_PERFMON",
    PY_SPY: "it needs ptrace, which in a container is CAP_SYS_PTRACE",
}


class Tools:
    def __init__(self, is_remote: bool) -> None:
        self._programs = {name: None if is_remote else find_program(name) for name in _GIVES}
        self._why_not = {
            name: "it does not run on a device" if is_remote else advice
            for name, advice in _TO_INSTALL.items()
        }
        self._missed: dict[str, None] = {}

    def has(self, name: str) -> bool:
        return self._programs[name] is not None

    def want(self, name: str) -> str | None:
        """Its path. Where there is none, the notes will say what it would have given."""
        if not self.has(name):
            self._missed[name] = None
        return self._programs[name]

    def give_up(self, name: str, error: Unavailable) -> None:
        self._programs[name], self._missed[name] = None, None
        self._why_not[name] = f'here it said "{error}"; {_TO_ALLOW[name]}'

    def notes(self) -> list[str]:
        return [
            f"{name} would show {_GIVES[name]}; {self._why_not[name]}." for name in self._missed
        ]
