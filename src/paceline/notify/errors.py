"""The ways in which sending fails, which differ in what may be tried next."""

from paceline.model.errors import PacelineError


class SendError(PacelineError):
    """A message could not be sent, and the service cannot be used for now."""


class RefusedError(SendError):
    """The service declined this one request, and may accept another."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class UnansweredError(SendError):
    """A request got no usable answer, so it may or may not have taken effect."""
