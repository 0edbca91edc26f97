"""Refusing is part of a protocol: it is how a correct implementation says no."""


class Refused(Exception):
    """An operation was declined. `reason` is the protocol's name for why; the text is for people."""

    def __init__(self, reason: str, explanation: str) -> None:
        super().__init__(explanation)
        self.reason = reason
