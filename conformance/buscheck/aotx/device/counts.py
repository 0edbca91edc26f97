"""What is known of the writers' counts."""

from collections import Counter


class Counts:
    def __init__(self) -> None:
        self.last: dict[int, int] = {}
        self.refused: Counter[int] = Counter()
        """Each writer's refusals since its last message."""
        self.complete = True
        """Whether a writer that is not in `last` is known to have written nothing in this boot."""
        self.wrote_in_an_earlier_boot: set[int] = set()

    def follow(self, writer: int, count: int) -> None:
        self.last[writer] = count
        del self.refused[writer]

    def lose(self) -> None:
        """After a fault that may have touched any count. Each is learnt again from its next record."""
        self.last.clear()
        self.complete = False

    def reboot(self) -> None:
        self.wrote_in_an_earlier_boot |= set(self.last)
        self.last.clear()
        self.refused.clear()
        self.complete = True
