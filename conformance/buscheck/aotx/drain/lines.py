"""One line of a bus file, against its schema."""

from functools import partial

from buscheck.aotx.drain.driver.line_schema import misfits
from busspec.aotx.drain.judges import lines

check_line, parse = partial(lines.check_line, schema=misfits), lines.parse
