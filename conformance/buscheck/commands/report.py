"""`buscheck report`: one page from saved reports, or what changed between two."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from buscheck import files
from buscheck.engine.verdict import Report
from buscheck.errors import UsageError
from buscheck.reports import diff, html, terminal
from busspec.text import one_line, printable


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("reports", nargs="+", metavar="REPORT", help="as saved by `buscheck run --json`")
    parser.add_argument("--html", metavar="FILE", help="the page to write")
    parser.add_argument(
        "--diff", action="store_true", help="say what broke and what was mended, from OLD to NEW"
    )


def main(arguments: Namespace) -> int:
    if arguments.html is None and not arguments.diff:
        raise UsageError("give --html FILE, --diff or both")
    if arguments.diff and len(arguments.reports) != 2:
        raise UsageError("--diff takes two reports, the old one first")
    reports = [files.read_json(path, "suite/report", "a buscheck report") for path in arguments.reports]
    if arguments.html is not None:
        if Path(arguments.html).resolve() in (Path(path).resolve() for path in arguments.reports):
            raise UsageError(f"--html {arguments.html} would replace one of the reports")
        files.write_text(arguments.html, html.render(*reports))
        print(f"Wrote {printable(arguments.html)}")
    return _print_changes(*reports) if arguments.diff else 0


def _print_changes(old: Report, new: Report) -> int:
    changes = list(diff.changes(old, new))
    print(f"From {_naming(old)} to {_naming(new)}")
    for kind, row, failure in sorted(changes, key=lambda each: each.kind == "broke"):
        if failure:
            cause = f": {', '.join(failure['cause'])}" if failure.get("cause") else ""
            print(one_line(f"{kind:<7}{row['id']} ({row['level']}){cause}", 400))
            print(*[terminal.story_text(failure), ""] * (kind == "broke"), sep="\n", end="")
    if lost := [row["id"] for kind, row, _ in changes if kind == "not judged"]:
        print(one_line(f"Not judged this time: {terminal.naming(lost)}.", 400))
    kinds = [each.kind for each in changes]
    print(f"{kinds.count('broke')} broke, {kinds.count('mended')} mended.")
    if "broke" in kinds:
        return 1
    if new["verdict"] in ("incomplete", "no-verdict") or "cut_short" in new:
        print("The new run did not judge all that it was asked to, so more may have broken.")
        return 3
    return 0


def _naming(report: Report) -> str:
    name = report.get("label") or report["target"].get("name", "a target that did not answer")
    return one_line(name + (f" ({report['date']})" if "date" in report else ""))
