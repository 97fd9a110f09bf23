"""How long operations tell their caller what they are doing."""

import warnings


class Progress:
    """Shows only warnings; a display overrides what it shows."""

    def stage(self, text: str) -> None:
        """A step began, such as a build."""

    def measuring(self, decided: int, total: int, case: str) -> None:
        """A case is about to be measured, with so many of all cases decided."""

    def warn(self, text: str) -> None:
        """Something was left out or put off, and the work goes on."""
        warnings.warn(text, stacklevel=2)
