"""The z test of a mean/sigma baseline file."""

from decimal import Decimal

from paceline.model.baseline import Z_LIMIT, Spread


def z_test(baseline: Spread, mean: float) -> tuple[float | None, bool]:
    """z, and whether it fails. With no spread z is undefined, and any higher mean fails."""
    if not baseline.sigma:
        return None, mean > baseline.mean
    # In decimal, as the numbers were written: exactly two sigmas must not round to just under.
    z = (Decimal(repr(mean)) - Decimal(repr(baseline.mean))) / Decimal(repr(baseline.sigma))
    return max(-1e300, min(float(z), 1e300)), z >= Z_LIMIT
