"""JUnit XML, with one test case for each rule. A case is red exactly when it keeps the run from passing."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from buscheck.engine.outcome import LEFT_OUT, UNDECLARED
from buscheck.engine.verdict import Report, failures_of
from buscheck.reports.terminal import story_text
from busspec.text import one_line, printable


def render(report: Report) -> str:
    root = Element("testsuites")
    # The Ant schema's timestamp has no zone. It is UTC.
    timing = {"time": f"{report.get('seconds', 0):.3f}", "timestamp": report["date"][:19]}
    suite = SubElement(root, "testsuite", {"name": "buscheck", **timing})
    properties = SubElement(suite, "properties")
    for name in (each for each in ("seed", "label") if each in report):
        SubElement(properties, "property", name=name, value=one_line(str(report[name])))
    asked = {
        _profile(row["id"]) for row in report["rules"] if row.get("reason") not in (LEFT_OUT, UNDECLARED)
    }
    for row in (each for each in report["rules"] if _profile(each["id"]) in asked):
        case = SubElement(
            suite, "testcase", classname=_profile(row["id"]), name=row["id"], time=f"{row['seconds']:.3f}"
        )
        is_binding = row["level"] == "must" or report["strict"]
        stories = "\n\n".join(
            story_text(each) for each in failures_of(row) if each["known"] == row["failure"]["known"]
        )
        if row["status"] == "failed" and is_binding:
            SubElement(case, "failure", message=row["statement"]).text = stories
        elif "failure" in row:
            why = "a known failure" if row["status"] == "expected" else "a broken should"
            SubElement(case, "skipped", message=why).text = stories
        elif row["status"] == "untested":
            SubElement(
                case, "error" if is_binding else "skipped", message="untested: its situation never arose"
            )
        elif row["status"] == "skipped":
            SubElement(case, "skipped", message=printable(row["reason"]))
    for number, problem in enumerate(report["problems"], 1):
        case = SubElement(suite, "testcase", classname="buscheck", name=f"problem {number}", time="0")
        SubElement(case, "error", message=printable(problem).partition("\n")[0]).text = printable(problem)
    suite.set("tests", str(len(suite.findall("testcase"))))
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _profile(rule: str) -> str:
    return rule.partition(".")[0]
