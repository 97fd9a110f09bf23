"""An accented letter may be one character, or two as macOS writes it. Either is the same name."""

import unicodedata


def composed(name: str) -> str:
    """Return a name in Unicode's composed form, in which names can be compared.

    An accented letter may be one character, or two as macOS writes it. Both spell the same name.
    """
    return unicodedata.normalize("NFC", name)


def contains(name: str, part: str) -> bool:
    """Return whether `part` is in `name`, however either spells its accents."""
    return composed(part) in composed(name)
