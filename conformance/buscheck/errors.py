"""The ways in which a run ends with nothing learnt about the rules."""


class UsageError(Exception):
    """A flag or a file that the user gave cannot be used."""


class NoVerdict(Exception):
    """The target cannot be talked to: it would not start, hung, or broke the harness protocol."""


class TargetDied(NoVerdict):
    """The target ended during a request. If the same steps kill it again, that is a failure instead."""


class BadStep(UsageError):
    """A step has an unknown op, or a field that its op does not take."""
