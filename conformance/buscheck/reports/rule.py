"""A rule's explanation, for a person at a terminal."""

from pathlib import Path

from rich.text import Text

from buscheck.explaining.explanation import Explanation
from buscheck.explaining.places import Chapter, Excerpt
from buscheck.reports import terminal
from busspec.text import printable


def text(explanation: Explanation) -> Text:
    rule = explanation.rule
    facts = {
        "source": rule.source,
        "checks": ", ".join(explanation.kinds),
        "follows from": ", ".join(rule.follows),
        "can break": ", ".join(explanation.followers),
        "declared": _place(*explanation.declared),
    }
    page = Text.assemble((rule.id, "bold"), f" ({rule.level})\n  {rule.statement}\n")
    for name, fact in facts.items():
        page += Text.assemble((f"  {name}: ", "dim"), f"{fact}\n") if fact else ""
    page.append("\nJudged by\n", "bold")
    page += Text("\n").join(map(_code, explanation.excerpts))
    if explanation.elsewhere:
        page.append("\n")
    for each in explanation.elsewhere:
        page.append(f"  and {_place(each.chapter, each.line)}\n", "cyan")
    if not explanation.example:
        return page.append(f"\nThere is no example: {printable(explanation.why_not)}.")
    page.append("\nExample, run just now on the reference\n", "bold")
    return page.append(terminal.story_text(explanation.told))


def _place(chapter: Chapter, line: int) -> str:
    """A path that an editor can open from here."""
    path, here = Path(chapter.path), Path.cwd()
    return printable(f"{path.relative_to(here) if path.is_relative_to(here) else path}:{line}")


def _code(excerpt: Excerpt) -> Text:
    code = Text.assemble((f"  {_place(excerpt.chapter, excerpt.line)}\n", "cyan"))
    for number, words, is_marked in excerpt.rows:
        code.append(f"  {'>' if is_marked else ' '}{number or '':>4}", "dim")
        code.append(f"  {words}".rstrip() + "\n", "bold" if is_marked else "" if number else "dim")
    return code
