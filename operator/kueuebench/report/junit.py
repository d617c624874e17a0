"""The checks as JUnit XML. A failed check is a failure, and a run that proved nothing is an error."""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from kueuebench.api.record import RunRecord
from kueuebench.api.results import Check
from kueuebench.report import content
from kueuebench.report.text import printable

_TOTALS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def _case(suite: Element, name: str, tag: str | None, message: str, details: list[str]) -> None:
    case = SubElement(suite, "testcase", name=printable(name), classname=suite.attrib["name"])
    if tag:
        SubElement(case, tag, message=printable(message)).text = printable("\n".join(details))
    else:
        SubElement(case, "system-out").text = printable(message)


def _tag(check: Check) -> str | None:
    if check.outcome == "Failed":
        return "error" if check.kind == "Validity" else "failure"
    return "skipped" if check.outcome == "NotCheckable" else None


def document(record: RunRecord) -> bytes:
    run = printable(f"{record.namespace}/{record.name}")
    root = Element("testsuites", name=run, time=f"{record.measured_milliseconds / 1000:.3f}")
    tag = {"Passed": None, "Failed": "failure"}.get(content.verdict(record), "error")
    message = f"{content.verdict(record)}. {content.gist(record)}"
    _case(SubElement(root, "testsuite", name=run), "Verdict", tag, message, record.reasons)
    for scenario in dict.fromkeys(check.scenario for check in record.checks):
        suite = SubElement(root, "testsuite", name=printable(f"{run}/{scenario}"))
        names: list[str] = []
        for check in (check for check in record.checks if check.scenario == scenario):
            names.append(check.name)
            number = f" {names.count(check.name)}" if names.count(check.name) > 1 else ""
            _case(suite, check.name + number, _tag(check), check.message, check.evidence or [])
    for element in (root, *root):
        element.attrib |= {total: str(len(element.findall(f".//{tag}"))) for total, tag in _TOTALS.items()}
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"
