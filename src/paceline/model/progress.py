"""How long operations tell their caller what they are doing."""

import warnings


class Progress:
    """Receives reports of progress. This base class shows only warnings; displays override it."""

    def stage(self, text: str) -> None:
        """Report that a step, such as a build, has begun."""

    def measuring(self, decided: int, total: int, case: str) -> None:
        """Report that `case` is about to be measured, with `decided` of `total` cases done."""

    def searching(self, share: float, status: str) -> None:
        """Report that a step which ends at a set time has used this share of it."""

    def warn(self, text: str) -> None:
        """Report that something was left out or postponed, while the work goes on."""
        warnings.warn(text, stacklevel=2)
