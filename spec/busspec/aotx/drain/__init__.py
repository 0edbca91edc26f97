"""The drain: the program that takes blocks from the device and writes them to disk.

It stores every block unchanged, and it renders some records as JSON lines for people and tools to read.
After `busspec.aotx.records` and `busspec.aotx.messages`, read in this order:

1. `text`: how a record's bytes become a JSON string.
2. `envelope`: what every line has, and the daily file that it goes in.
3. `kinds`: the line of each kind of message, and the messages that are refused.
4. `references`: ranks, answers and corrections.
5. `numbering`: sequence numbers, across boots and days.
6. `derived`: the lines of records that are not messages.
7. `selections`: which records are rendered.
8. `report`: what a drain counts.
9. `renderer`: all of the above, record by record.
10. `journal`: the directory, its segments and the console log.
11. `ring`: how blocks arrive, and how a run ends.
12. `state`: how things stand between a device and its drain.
13. `judges`: everything that a drain may have written.

The code of the first eleven gives one exact answer, which is also how a line should be spelled. Where a rule allows
others too, its chapter says so, and the judges allow them.
"""

from busspec import harness

ANSWERS = harness.answers("drain")
