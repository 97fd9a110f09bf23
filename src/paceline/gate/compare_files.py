"""The command `compare --files`: judge one file of results against another."""

import time
from collections.abc import Sequence
from pathlib import Path

from msgspec import structs

from paceline.config.settings import load_config
from paceline.formats.input_files import explain_out_of_memory, read_at_most
from paceline.formats.reading import read_results
from paceline.formats.source import MAX_BYTES
from paceline.gate.rules import exclusion_notes, parse_accept_flags
from paceline.history import file_comparison
from paceline.history.file_comparison import FileSide
from paceline.measure.verdict import apply_bound_to_unpaired, overall_verdict, worst_first
from paceline.model.errors import EXIT_NOT_MEASURED, EXIT_OK, MeasurementError, UsageError
from paceline.model.name_filter import NameFilter
from paceline.model.option_records import takes_keywords
from paceline.model.options import CompareFilesOptions
from paceline.model.patterns import unmatched_pattern_notes
from paceline.model.progress import Progress
from paceline.model.results import Comparison, Result, SideSummary, Verdict
from paceline.sources.projects import open_project

_UNPAIRED_NOTE = (
    "The evidence is unpaired: the files were measured apart, and one process counts once, however "
    "many iterations it timed. So only a large change can be told from noise."
)
_LOAD_METRICS, _OTHER_LOAD = ("mean_input_len", "mean_output_len"), 1.1  # of a serving benchmark


@takes_keywords(CompareFilesOptions)
def compare_files(options: CompareFilesOptions) -> Comparison:
    """Judge the results in the file `head` against those in the file `base`.

    Thresholds come from the project at `path`, if there is one. Raises `PacelineError` if a file
    cannot be read, or if neither has a selected result.
    """
    began, progress = time.monotonic(), options.progress or Progress()
    base, head, strict = options.base, options.head, options.strict
    config = load_config(open_project(Path(options.path), False).root)
    config = structs.replace(config, **options.config_overrides())
    selection = options.name_filter()
    acceptances = parse_accept_flags(options.accept)
    before, after = (_read_side(name, options.format, selection, progress) for name in (base, head))
    judged = file_comparison.compare_file_sides(before, after, config, acceptances)
    results = [apply_bound_to_unpaired(each, config.bound, acceptances) for each in judged]
    if not results:
        filtered = f" {selection.describe_request()}" if selection.asks_for_names else ""
        if selection.excluding_flags():
            filtered += f" that {selection.describe_exclusions()} does not leave out"
        raise MeasurementError(f"neither {base} nor {head} has a result{filtered}")

    notes = [_UNPAIRED_NOTE, *before.notes, *after.notes, *exclusion_notes(selection)]
    if before.machines and after.machines and before.machines != after.machines:
        machines = " and ".join(min(side.machines) for side in (before, after))
        notes.append(
            f"They come from different machines, {machines}, which may explain any change."
        )
    notes += [
        f"The loads differ, which may explain or hide any change: the {r.metric} of {r.case} went "
        f"from {r.base:,.0f} to {r.head:,.0f} tokens."
        for r in results
        if r.metric in _LOAD_METRICS and r.ratio and max(r.ratio, 1 / r.ratio) > _OTHER_LOAD
    ]
    if not any(result.stored_runs or result.failure for result in results):
        notes.append("The files have no case and metric in common.")
    if not selection.is_partial:
        names = {result.case for result in results}
        notes += unmatched_pattern_notes(
            "what is accepted", [each.parts[0] for each in acceptances], names
        )
    verdict, exit_code = _overall_verdict(results, strict)
    return Comparison(
        verdict=verdict,
        exit_code=exit_code,
        results=tuple(worst_first(results)),
        base=SideSummary(base, before.commit or None, "", ""),
        head=SideSummary(head, after.commit or None, "", ""),
        threshold=config.threshold,
        budget=0.0,
        seconds=time.monotonic() - began,
        strict=strict,
        skipped=tuple(file_comparison.skipped_cases(before, after)),
        notes=tuple(notes),
        from_files=True,
        bound=config.bound,
    )


def _read_side(
    name: str, format: str | None, selection: NameFilter, progress: Progress
) -> FileSide:
    """Read a file in any known format, and return its selected results as one side."""
    try:
        with explain_out_of_memory(name), open(name, "rb") as file:
            reading = read_results(read_at_most(file, MAX_BYTES + 1), Path(name), format)
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}") from None
    for warning in reading.warnings:
        progress.warn(f"{name}: {warning}")
    with explain_out_of_memory(name):
        return file_comparison.make_file_side(name, reading.results, selection)


def _overall_verdict(results: Sequence[Result], strict: bool) -> tuple[Verdict, int]:
    """Return the verdict and exit code of two files' results.

    It is a failure if the files share no result, or if values changed but none has a known
    direction.
    """
    compared = [result for result in results if result.stored_runs]
    if not compared:
        return Verdict.FAILED, EXIT_NOT_MEASURED
    if not any(r.blocks for r in results) and all(r.better is None for r in compared):
        moved = any(result.verdict is not Verdict.UNCHANGED for result in compared)
        return (Verdict.FAILED, EXIT_NOT_MEASURED) if moved else (Verdict.UNCHANGED, EXIT_OK)
    return overall_verdict(results, (), strict)
