"""`buscheck report`: one page from saved reports. Several make a matrix of implementations."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from buscheck import files
from buscheck.errors import UsageError
from buscheck.reports import html
from busspec.text import printable


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("reports", nargs="+", metavar="REPORT", help="as saved by `buscheck run --json`")
    parser.add_argument("--html", required=True, metavar="FILE", help="the page to write")


def main(arguments: Namespace) -> int:
    reports = [files.read_json(path, "suite/report", "a buscheck report") for path in arguments.reports]
    if Path(arguments.html).resolve() in (Path(path).resolve() for path in arguments.reports):
        raise UsageError(f"--html {arguments.html} would replace one of the reports")
    files.write_text(arguments.html, html.render(*reports))
    print(f"Wrote {printable(arguments.html)}")
    return 0
