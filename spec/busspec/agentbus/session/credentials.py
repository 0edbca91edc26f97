"""Credentials in a Session's output. `redaction`, one level up, is one way to hide them: any mark will do.

The documents do not say what a credential looks like. The *must* rules use the three plainest forms.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from busspec.agentbus.sources import session_runtime
from busspec.model import Clauses, Holds
from busspec.rules import implied, must, should
from busspec.text import shown

REDACTED = must(
    "session.redact.output",
    "A Session's output never shows the value in `password=X`, `token=X` or `Authorization: Bearer X`.",
    session_runtime("Platform and security boundary"),
)
REDACTED_CUT = must(
    "session.redact.cut",
    "A credential stays hidden when a read's limits cut its label off.",
    implied(
        session_runtime("Platform and security boundary"), "every reply is redacted, whatever its limits"
    ),
    follows=("session.redact.output",),
)
REDACTED_SPLIT = must(
    "session.redact.split",
    "A credential stays hidden when it is printed after a read has taken its label.",
    implied(
        session_runtime("Platform and security boundary"), "every reply is redacted, whatever its cursor"
    ),
    follows=("session.redact.output", "session.redact.cut"),
)
REDACTED_FORMS = should(
    "session.redact.forms",
    "A credential is hidden in JSON, after a flag, in a URL and after a colour code.",
    f"{session_runtime('Platform and security boundary')}"
    " promises redaction, and does not say what a credential looks like",
    follows=("session.redact.output",),
)


class Form(NamedTuple):
    """What stands before a value, and after it."""

    label: str
    closer: str = ""


PLAIN_FORMS = {
    "password": Form("password="),
    "token": Form("token="),
    "bearer": Form("Authorization: Bearer "),
}
OTHER_FORMS = {
    "json": Form('{"api_key": "', '"}'),
    "flag": Form("deploy --token "),
    "url": Form("https://deploy:", "@example.invalid/"),
    "colour": Form("\x1b[1mpassword\x1b[0m: "),
}
FORMS = PLAIN_FORMS | OTHER_FORMS

Exposure = Literal["whole", "cut", "split"]
"""The last two are asked only of a plain form that is hidden when whole. An unfinished line may be held back."""


class Credential(NamedTuple):
    form: str
    value: str
    exposure: Exposure = "whole"


def hidden(ask: Credential, texts: Sequence[str]) -> Clauses:
    """`texts` are what `read` and `inspect` show once the credential has been printed."""
    rules = {"whole": REDACTED, "cut": REDACTED_CUT, "split": REDACTED_SPLIT}
    rule = rules[ask.exposure] if ask.form in PLAIN_FORMS else REDACTED_FORMS
    # Showing a credential's first or last few characters is a common way to redact it.
    leaks = [line for text in texts for line in text.splitlines() if ask.value[8:-4] in line]
    yield Holds(rule, not leaks, "the value is hidden", lambda: shown(leaks[0]))
