"""The `events` profile: a journal of what happened on a bus.

The journal is for people and dashboards. It is history and nothing more: no operation reads it to decide
anything, so it can be deleted at any moment.

Read the chapters in this order, after `redaction` one level up:

1. `sanitizing`: what may be kept of an event's data.
2. `record`: one line of the journal.
3. `journal`: appending, damage, and reading.
4. `hooks`: which operations append which events.
"""

from busspec import harness

ANSWERS = harness.answers("events")
