"""What `paceline baseline` prints."""

from collections.abc import Iterator

from paceline.model.command_results import Z_LIMIT, MeanAndSigma, ZTest


def _format_spread(spread: MeanAndSigma) -> str:
    return f"mean {spread.mean:.10g}" + (
        f", sigma {spread.sigma:.10g}" if spread.sigma is not None else ""
    )


def z_test_lines(test: ZTest) -> Iterator[str]:
    """Yield the baseline, the sample and the verdict of a z test."""
    if test.baseline:
        yield f"baseline  {_format_spread(test.baseline)}"
    yield f"sample    {_format_spread(test.sample)}" + (
        f" (seconds, {test.runs} runs)" if test.runs else ""
    )
    word = "Regressed" if test.exit_code else "Passed"
    if test.baseline is None:
        yield f"Added: {test.test} has no baseline to compare with yet."
    elif test.z is None:
        yield (
            f"{word}: {test.test} has a sigma of 0, so z is undefined and any {test.worse} mean "
            "fails. If it is noisy, put its real sigma in the file."
        )
    else:
        # A z that passes must not be rounded up to the limit.
        near = Z_LIMIT - 0.001 < abs(test.z) < Z_LIMIT
        shown = repr(test.z) if near or abs(test.z) > 1e9 else f"{test.z:.3f}"
        limit = f"a z of {Z_LIMIT} or more"
        if test.better == "higher":
            limit = f"higher is better (see --better), so a z of -{Z_LIMIT} or less"
        yield f"{word}: {test.test} has z = {shown}; {limit} fails."
        yield "Here, z is how many sigmas the sample's mean is from the baseline's mean."
    if test.updated:
        yield f"Updated {test.updated}" + (f" at {test.commit[:10]}." if test.commit else ".")
    yield from test.notes
