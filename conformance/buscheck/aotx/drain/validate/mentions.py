"""Which boots a bus file has lines of, found far sooner than by reading its lines."""

import re

ANY_BOOT = "*"
"""Stands for a boot that may be spelled with escapes."""

_CHUNK_BYTES, _OVERLAP = 1 << 20, 256
_BOOT = re.compile(rb'"boot"\s*:\s*"([0-9a-fA-F]{16})"')
_ESCAPED_LETTER = re.compile(rb"\\u00(?:3[0-9]|[46][1-6]|6[fF]|74)")


def last_mentions(path: str) -> dict[str, int]:
    """For each boot, in the order of their first lines, an offset after which none of its lines starts."""
    ends: dict[str, int] = {}
    with open(path, "rb") as file:
        chunk = b""
        while more := file.read(_CHUNK_BYTES):
            chunk = chunk[-_OVERLAP:] + more
            start = file.tell() - len(chunk)
            latest = _last_in(chunk)
            for boot, end in latest.items():
                name = boot.decode().lower()
                ends[name] = max(ends.get(name, 0), start + end)
            if _ESCAPED_LETTER.search(chunk):
                ends[ANY_BOOT] = file.tell()
    return ends


def _last_in(chunk: bytes) -> dict[bytes, int]:
    if (first := _BOOT.search(chunk)) and chunk.count(first[0]) == chunk.count(b'"boot"'):
        return {first[1]: chunk.rfind(first[0]) + len(first[0])}
    return {match[1]: match.end() for match in _BOOT.finditer(chunk)}
