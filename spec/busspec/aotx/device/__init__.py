"""The device append: how a message becomes a record.

`busspec.aotx.records` and `busspec.aotx.messages` give the bytes. Then read:

1. `state`: what a device remembers, a call, and what can be seen of one.
2. `admission`: which calls are refused, which may be, and what a refusal leaves behind.
3. `counting`: each writer's counts, the record sequence, and reboots.
4. `record`: what an accepted call's record holds.
5. `append`: the verb, which puts those three together.
6. `batch`: many threads at once.
7. `drained`: what a drain makes of the records.
8. `stored`: what can be told from the records in a journal.
9. `wire`: how the harness protocol spells a call.
"""

from busspec import harness

ANSWERS = harness.answers("device")
