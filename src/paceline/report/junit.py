"""A comparison as JUnit XML, with a test case for each result. One fails only if the gate does."""

from xml.etree import ElementTree

from paceline.model.results import Comparison, Result, Verdict
from paceline.report import wording
from paceline.report.advice import advice_lines, unmeasured_line
from paceline.report.changes import change_lines
from paceline.report.findings import summary
from paceline.report.wording import sanitize

_COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def render_junit(comparison: Comparison) -> str:
    suite = ElementTree.Element("testsuite", name="paceline", time=f"{comparison.seconds:.3f}")
    for result in (each for each in comparison.results if not each.is_unmeasured):
        lines = [result.failure.detail if result.failure else "", result.reproduce or ""]
        tag = _outcome_tag(result, comparison.strict)
        _add_test_case(
            suite,
            result.case,
            wording.metric_name(result),
            tag,
            wording.describe_result(result),
            "\n".join(lines),
        )
    for each in comparison.findings:
        tag = "failure" if each.blocks else None
        _add_test_case(suite, each.function, each.metric, tag, summary(each), each.code)
    if line := unmeasured_line(comparison):
        _add_test_case(
            suite, "paceline", "unmeasured", "error", line, "\n".join(advice_lines(comparison))
        )
    for skip in comparison.skipped:
        _add_test_case(suite, skip.name, "time", "skipped", skip.reason)
    for edit in comparison.edits:
        _add_test_case(
            suite,
            edit.name,
            "definition",
            "failure" if comparison.strict else None,
            wording.describe_edit(edit),
        )
    if comparison.exit_code and not (suite.findall("*/failure") or suite.findall("*/error")):
        _add_test_case(suite, "paceline", "compare", "error", wording.headline(comparison))
    if comparison.nothing_differs:
        _add_test_case(suite, "paceline", "compare", None, wording.headline(comparison))
    elif changes := "\n".join(change_lines(comparison)):
        ElementTree.SubElement(suite, "system-out").text = changes
    return _serialize(suite)


def render_junit_error(message: str) -> str:
    """Return a JUnit report whose one test case is an error with this message."""
    suite = ElementTree.Element("testsuite", name="paceline")
    _add_test_case(suite, "paceline", "compare", "error", message.partition("\n")[0], message)
    return _serialize(suite)


def _outcome_tag(result: Result, strict: bool) -> str | None:
    """Return the JUnit element for a result: error, failure, skipped, or None for a pass."""
    if result.gap:
        return "error"
    if result.failure:
        return "error" if result.blocks or (strict and result.failure.side == "both") else "skipped"
    if result.verdict is Verdict.INCONCLUSIVE:
        return "failure" if strict and result.counts else "skipped"
    if result.verdict in (Verdict.ADDED, Verdict.REMOVED):
        return "skipped"
    return "failure" if result.blocks else None


def _add_test_case(
    suite: ElementTree.Element,
    case: str,
    metric: str,
    tag: str | None,
    message: str,
    body: str = "",
) -> None:
    """Append a test case to `suite`, with the outcome `tag`, or as passed if that is None."""
    test = ElementTree.SubElement(
        suite,
        "testcase",
        classname=sanitize(case.partition("[")[0]),
        name=sanitize(f"{case} {metric}"),
    )
    text = "\n".join(wording.sanitize_lines(body))
    if tag is None:
        ElementTree.SubElement(test, "system-out").text = f"{sanitize(message)}\n{text}".strip()
    else:
        ElementTree.SubElement(test, tag, message=sanitize(message)).text = text


def _serialize(suite: ElementTree.Element) -> str:
    """Set the suite's counts of tests, and return it as an XML document."""
    suite.set("tests", str(len(suite.findall("testcase"))))
    for attribute, tag in _COUNTED.items():
        suite.set(attribute, str(len(suite.findall(f"*/{tag}"))))
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, "unicode") + "\n"
