"""The pages of aotx, at commit 0d97682, that its rules come from. Each function cites a section by its heading."""

OPENING = "the opening paragraph"
"""It comes before a page's first heading."""


def bus_schema(section: str) -> str:
    return f"aotx, Message bus schema: {section}"


def journal_format(section: str) -> str:
    return f"aotx, Journal format: {section}"


def transport(section: str) -> str:
    return f"aotx, Host-device transport: {section}"


def short_of(section: str, what: str) -> str:
    """The source of a *should* whose subject the documents touch on, without promising it."""
    return f"{section}, which {what}"
