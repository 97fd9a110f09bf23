"""Waits for MXNet's asynchronous engine, which is also when an operator's error is raised."""

from __future__ import annotations

import re
from typing import Any

import mxnet as mx

from paceline.suites.framework import Call

_NOISE = (
    r'Traceback \(most recent call last\):|File ".*", line \d+|MXNetError:'
    r"|Error in operator node_\w+:|\[\d\d:\d\d:\d\d\] \S+"
)


def blocking(invoke: Call) -> Call:
    """Wrap a call so that it waits for its outputs, and raises errors with short messages."""

    def call() -> Any:
        try:
            result = invoke()
            for output in result if isinstance(result, (list, tuple)) else (result,):
                output.wait_to_read()
        except mx.MXNetError as error:
            raise mx.MXNetError(short_message(error)) from None
        return result

    return call


def short_message(error: Exception) -> str:
    """Return an error's text without the C++ traceback, or times and node numbers that vary."""
    return " ".join(re.sub(_NOISE, "", str(error)).split())
