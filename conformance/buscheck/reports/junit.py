"""JUnit XML, with one test case for each rule. A case is red exactly when it keeps the run from passing."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from buscheck.engine.verdict import Report
from buscheck.reports.terminal import story_text
from busspec.text import printable


def render(report: Report) -> str:
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name="buscheck")
    SubElement(SubElement(suite, "properties"), "property", name="seed", value=str(report["seed"]))
    for row in report["rules"]:
        case = SubElement(suite, "testcase", classname=row["id"].partition(".")[0], name=row["id"])
        must = row["level"] == "must"
        if row["status"] == "failed" and (must or report["strict"]):
            SubElement(case, "failure", message=row["statement"]).text = story_text(row["failure"])
        elif "failure" in row:
            why = "a known failure" if row["status"] == "expected" else "a broken should"
            SubElement(case, "skipped", message=why).text = story_text(row["failure"])
        elif row["status"] == "untested":
            SubElement(case, "error" if must else "skipped", message="untested: its situation never arose")
        elif row["status"] == "skipped":
            SubElement(case, "skipped", message=printable(row["reason"]))
    for number, problem in enumerate(report["problems"], 1):
        case = SubElement(suite, "testcase", classname="buscheck", name=f"problem {number}")
        SubElement(case, "error", message=printable(problem).partition("\n")[0]).text = printable(problem)
    suite.set("tests", str(len(suite.findall("testcase"))))
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'
