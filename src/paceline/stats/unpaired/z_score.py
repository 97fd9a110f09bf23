"""Tests a mean against a baseline file that has a mean and a sigma."""

from decimal import Decimal

from paceline.model.command_results import Z_LIMIT, MeanAndSigma


def z_test(baseline: MeanAndSigma, mean: float) -> tuple[float | None, bool]:
    """Return z, and whether it fails. With a sigma of 0, z is None and any higher mean fails."""
    if not baseline.sigma:
        return None, mean > baseline.mean
    # In decimal, as the numbers were written: exactly two sigmas must not round to just under.
    z = (Decimal(repr(mean)) - Decimal(repr(baseline.mean))) / Decimal(repr(baseline.sigma))
    return max(-1e300, min(float(z), 1e300)), z >= Z_LIMIT
