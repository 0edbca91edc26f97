"""One bug that breaks two rules."""

from busspec.aotx.drain import numbering
from tests.drain import faults


def glues_and_reads_only_whole_lines():
    """As aotx's drain does, so the number on a glued line is given out again."""
    ids_in = numbering.ids_in
    numbering.ids_in = lambda line: ids_in(line) if line.count(b'{"v":') == 1 else []
    return faults.glues()
