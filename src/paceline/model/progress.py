"""How long operations tell their caller what they are doing."""


class Progress:
    """Ignores everything; a display overrides what it shows."""

    def stage(self, text: str) -> None:
        """A step began, such as a build."""

    def measuring(self, decided: int, total: int, case: str) -> None:
        """A case is about to be measured, with so many of all cases decided."""
