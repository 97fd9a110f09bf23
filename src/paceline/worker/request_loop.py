"""Reads a worker's requests and sends its replies, inside a pytest session where one is needed."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING, Any, Callable

from paceline.worker import protocol
from paceline.worker.failures import error_reply

if TYPE_CHECKING:
    from paceline.worker.benchmark_files import Suite
    from paceline.worker.pytest_suites.cases import PytestFile


class Pipes:
    """The streams over which requests arrive and replies go back."""

    def __init__(self, requests: IO[bytes], replies: IO[bytes]) -> None:
        self._requests, self._replies, self._pid = requests, replies, os.getpid()
        self._put_back: list[dict[str, Any]] = []

    def requests(self) -> Iterator[dict[str, Any]]:
        """Yield the requests, until the parent closes the pipe."""
        while self._put_back or (line := self._requests.readline()):
            yield self._put_back.pop() if self._put_back else protocol.decode(line)

    def put_back(self, request: dict[str, Any]) -> None:
        """Have this request yielded again next."""
        self._put_back.append(request)

    def reply(self, reply: dict[str, Any], before: bytes = b"") -> None:
        """Send a reply, after the bytes `before`."""
        if os.getpid() != self._pid:  # a benchmark forked, and the copy came back
            os._exit(0)
        if (
            not reply.keys() & {"slices", "turns"}
            and sys.__stdout__ is not None
            and not sys.__stdout__.closed
        ):
            sys.__stdout__.flush()
        self._replies.write(before + protocol.encode(reply))
        self._replies.flush()


class RequestLoop:
    """Passes each request to `answer`, after opening the session of the test that it names."""

    def __init__(
        self, pipes: Pipes, suite: Suite, answer: Callable[[dict[str, Any]], dict[str, Any]]
    ) -> None:
        self._pipes, self._suite, self._answer = pipes, suite, answer
        self._directory = os.getcwd()

    def run(self, open_file: PytestFile | None = None) -> None:
        """Serve requests to the end, or for as long as they suit the open pytest session."""
        for request in self._pipes.requests():
            test = self._suite.pytest_cases.get(request.get("case", ""))
            is_for_another = request["op"] == "load" or (test and test.file is not open_file)
            if open_file is not None and is_for_another:
                self._pipes.put_back(request)
                return
            if test and open_file is None:
                self._run_within_session(test.file, request)
            else:
                self._pipes.reply(self._answer(request))

    def _run_within_session(self, file: PytestFile, first: dict[str, Any]) -> None:
        """Open a file's pytest session, and serve the `first` request and later ones inside it."""
        waiting = [first]

        def work() -> None:
            self._pipes.put_back(waiting.pop())
            self.run(file)

        try:
            os.chdir(self._directory)
            file.within_session(work)
            if waiting:
                raise protocol.RequestError(protocol.RAISED, "pytest ran none of the file's tests")
        except BaseException as error:
            if waiting:  # otherwise each test has had its own reply
                self._pipes.reply(error_reply(error))
