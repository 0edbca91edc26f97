"""The pages of aotx, at commit 0d97682, that the drain's rules come from."""


def bus_schema(section: str) -> str:
    return f"aotx, Message bus schema: {section}"


def journal_format(section: str) -> str:
    return f"aotx, Journal format: {section}"


def transport(section: str) -> str:
    return f"aotx, Host-device transport: {section}"
