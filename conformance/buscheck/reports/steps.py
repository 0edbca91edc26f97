"""What `replay --explain` prints: after each step, its answer, what the spec allowed, and the state."""

from rich.text import Text

from buscheck.explaining import telling
from buscheck.explaining.telling import Demand
from buscheck.explaining.watching import Moment, WatchedTrial
from buscheck.reports import terminal
from busspec.text import printable

INDENT = " " * 6
LABEL = 9
LEVEL = len("BROKEN ")


class Narrator:
    """Tells the moments of one trial as they end."""

    def __init__(self, *, whole: bool = False) -> None:
        """With `whole`, nothing is shortened or folded."""
        self._whole = whole
        self._number = 0
        self._last: tuple[int, list[Demand]] = (0, [])

    def __call__(self, trial: WatchedTrial, moment: Moment) -> None:
        if text := self.text(moment):
            terminal.console().print(text)
        trial.moments.clear()

    def text(self, moment: Moment) -> Text:
        demands = [each for each in telling.demands(moment) if self._whole or not telling.is_routine(each)]
        if moment.step is None:
            # The start is the same for any steps, so it is news only if something is wrong.
            is_news = any(self._number or not each.held for each in demands) or (self._whole and demands)
            if not is_news:
                return Text()
        self._number += moment.step is not None
        label = f"{self._number:>4}. " if moment.step else INDENT
        text = Text.assemble((terminal.hanging(label, self._cut(telling.title(moment), 3)), "bold"), "\n")
        if moment.is_skipped:
            return text.append(f"{INDENT}This makes no sense in this state, and did nothing.\n", "yellow")
        width = max((len(who) for who, _ in moment.timeline), default=0)
        sections = {
            "timeline": [Text(printable(f"{who:<{width}} | {what}")) for who, what in moment.timeline],
            "answer": list(map(Text, telling.answers(moment, whole=self._whole))),
            "allowed": self._allowed(moment, demands),
            "state": list(map(Text, telling.changes(moment, whole=self._whole) or ["as it was"])),
        }
        for name, lines in sections.items():
            for number, line in enumerate(lines):
                text += Text.assemble(INDENT, (f"{'' if number else name:<{LABEL}}", "dim"), line, "\n")
        return text

    def _allowed(self, moment: Moment, demands: list[Demand]) -> list[Text]:
        earlier, before = self._last
        self._last = (self._number, demands) if demands and moment.step else self._last
        same = [each for each in demands if each.held and each in before and not self._whole]
        same = same if len(same) > 1 else []
        rows = [each for each in demands if each not in same]
        width = max((len(each.rule.id) for each in rows), default=0)
        lines = [
            Text.assemble((f"{'either':<{LEVEL}}", "cyan"), self._cut(each))
            for each in telling.freedoms(moment)
        ]
        for rule, words, held in rows:
            level = (f"{rule.level if held else 'BROKEN':<{LEVEL}}", "green" if held else "bold red")
            lines.append(Text.assemble(level, f"{rule.id:<{width}}  ", self._cut(words or rule.statement)))
        if same:
            ids = [each.rule.id for each in same]
            named = ", ".join(ids) if len(ids) <= 4 else f"{len(ids)} more rules"
            lines.append(Text(f"and as in step {earlier}: {named}", "dim"))
        return lines

    def _cut(self, words: str, lines: int = 1) -> str:
        return telling.cut(words, telling.ENDLESS if self._whole else lines * telling.WIDTH)
