"""An ssh connection to a device, with Paceline's agent running at the other end."""

import contextlib
import functools
import os
import shlex
import subprocess
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from paceline.model.devices import DeviceError, Target
from paceline.model.errors import UsageError
from paceline.model.units import format_duration
from paceline.system.secrets import without_secrets
from paceline.worker import bootstrap
from paceline.worker.agent import UNANSWERED, Agent
from paceline.worker.link import ConnectionLost, Link
from paceline.worker.platforms import WINDOWS, processes

SSH_VARIABLE = "PACELINE_SSH"
SILENCE_SECONDS = 60.0  # without any message, after which each end treats the other as lost
_CLOSING_SECONDS = 20.0
_SSH_FAILED = 255
_OPTIONS = (
    "BatchMode=yes",
    "ConnectTimeout=30",
    "ServerAliveInterval=30",  # ends an ssh that a killed job leaves on a dead network
    "RemoteCommand=none",
    "ClearAllForwardings=yes",
)


class Connection:
    """Starts Paceline's agent on a device through ssh. `agent` forwards method calls to it."""

    def __init__(self, target: Target) -> None:
        self._target, self._agent_started = target, False
        program = _agent_program()
        argv = ssh_command(target, _launch_line(target.python, len(program)))
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            # With no terminal and no askpass program, not even a jump host's ssh can prompt.
            self._ssh = subprocess.Popen(
                argv,
                env={**without_secrets(os.environ), "SSH_ASKPASS_REQUIRE": "never"},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                bufsize=0,
                **processes.own_group(),
            )
        except OSError as error:
            self._errors.close()
            raise UsageError(
                f"cannot run {argv[0]} ({error.strerror}); install OpenSSH, or set {SSH_VARIABLE}"
            ) from None
        assert self._ssh.stdin is not None and self._ssh.stdout is not None
        self._pipes = self._ssh.stdout, self._ssh.stdin
        incoming, outgoing = (pipe.fileno() for pipe in self._pipes)
        self._link = Link(incoming, outgoing, SILENCE_SECONDS, self._end_ssh, awaits_greeting=True)
        self.agent = cast(Agent, _AgentProxy(self.call))
        try:
            self._link.open(program)
            self._await_agent()
        except BaseException:
            self.close()
            raise

    def _await_agent(self) -> None:
        """Wait for the agent's first message, which gives its folder, variables and cores."""
        hello = self._receive_result()
        self._agent_started = True
        self.folder, self.env = Path(hello["folder"]), dict[str, str](hello["env"])
        self.agent.cores = lambda: list(hello["cores"])  # type: ignore[method-assign]

    def call(self, name: str, *arguments: Any) -> Any:
        """Call a method of the agent and return its result.

        If the last argument is bytes, it is sent as it is rather than as JSON.
        """
        content = arguments[-1] if arguments and isinstance(arguments[-1], bytes) else None
        plain = arguments if content is None else arguments[:-1]
        self._link.send({"call": name, "arguments": plain}, content)
        return None if name in UNANSWERED else self._receive_result()

    def close(self) -> None:
        """Close the connection, and wait for the device to clean up if it can still be reached."""
        self._link.stop_writing()
        self._pipes[1].close()
        self._link.listener.join(_CLOSING_SECONDS)
        self._end_ssh()
        self._link.listener.join(1)
        if not self._link.listener.is_alive():
            self._pipes[0].close()
        self._errors.close()

    def _receive_result(self) -> Any:
        """Return the agent's next result; raise if it failed or the connection is lost."""
        try:
            answer = self._link.receive()
        except ConnectionLost:
            raise self._connection_error() from None
        if answer["failure"]:
            raise self._device_error(answer["failure"])
        return answer["result"]

    def _device_error(self, cause: str) -> DeviceError:
        """Return the error for something that the device could not do, such as storing a file."""
        return DeviceError(
            f"on {self._target.host}, {cause}. The files to measure are copied to its TMPDIR; "
            "check that this has room for them and lets programs run"
        )

    def _end_ssh(self) -> None:
        """Give ssh a second to exit, and then kill it."""
        with contextlib.suppress(subprocess.TimeoutExpired):  # for its error message and status
            self._ssh.wait(1)
        if self._ssh.poll() is None:
            processes.kill_group(self._ssh.pid)
            self._ssh.wait()

    def _connection_error(self) -> DeviceError | UsageError:
        """Return the error that explains why the connection ended, or never started."""
        host = self._target.host
        self._errors.seek(0)
        lines = self._errors.read().decode(errors="replace").strip().splitlines()
        cause = (lines[-1].rstrip(". ") if lines else "") or "the connection closed"
        if self._link.fell_silent:
            cause = f"no answer for {format_duration(SILENCE_SECONDS)}"
        if self._agent_started:
            return DeviceError(
                f"lost {host}: {cause}. The device cleans up by itself; run this command again"
            )
        if self._ssh.returncode == bootstrap.NO_ROOM:
            return self._device_error(cause)
        if self._link.fell_silent or self._ssh.returncode == _SSH_FAILED:
            return DeviceError(
                f"cannot reach {host}: {cause}. Check that `ssh` logs in there without a prompt"
            )
        return UsageError(
            f"{self._target.python} does not run as Python 3.8 or later on {host} ({cause}); "
            "name one that does with --python"
        )


class _AgentProxy:
    """Turns any method call into a call of the function `call` with the method's name."""

    def __init__(self, call: Callable[..., Any]) -> None:
        self._call = call

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return functools.partial(self._call, name)


def ssh_command(target: Target, line: str) -> list[str]:
    """Return the ssh command that runs `line` on a device, without prompts or forwarding.

    The user's own options come first, because ssh uses the first value that it gets for each.
    """
    if WINDOWS:
        raise UsageError("--target does not work from Windows; run Paceline in WSL")
    try:
        argv = shlex.split(os.environ.get(SSH_VARIABLE, "")) or ["ssh"]
    except ValueError as error:
        raise UsageError(f"{SSH_VARIABLE} is not a command line: {error}") from None
    argv = [os.path.expanduser(word) for word in argv]
    # No terminal, and the measured code gets neither the user's keys nor their display.
    argv += ["-T", "-a", "-x", *(word for option in _OPTIONS for word in ("-o", option))]
    argv += ["-l", target.user] if target.user else []
    argv += ["-p", str(target.port)] if target.port else []
    return [*argv, "--", target.host, line]


def _launch_line(python: str, size: int) -> str:
    """Return the shell command that starts the device's Python on `size` bytes of piped code."""
    # The alarm ends the program if the connection dies before the agent starts to watch it.
    code = (
        f"import signal,sys,zlib;signal.alarm({round(SILENCE_SECONDS)});"
        f"exec(zlib.decompress(sys.stdin.buffer.read({size})))"
    )
    named = '"$HOME"' * python.startswith("~/") + shlex.quote(python.removeprefix("~"))
    script = f'p={named}; test -x "$p/bin/python" && p="$p/bin/python"; exec "$p" -I -c "{code}"'
    return f"exec /bin/sh -c {shlex.quote(script)}"  # whichever shell the account has


def _agent_program() -> bytes:
    """Return the compressed Python program that installs and starts the agent on a device."""
    worker = Path(bootstrap.__file__).parent
    paths = [*worker.glob("*.py"), *worker.glob("platforms/*.py")]
    sources = {f"paceline/{p.relative_to(worker.parent)}": p.read_text("utf-8") for p in paths}
    sources["paceline/__init__.py"] = ""
    call = f"start({sources!a}, {SILENCE_SECONDS})"
    return zlib.compress(f"{sources['paceline/worker/bootstrap.py']}\n{call}".encode())
