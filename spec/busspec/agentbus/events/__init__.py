"""The `events` profile: a journal of what happened on a bus.

The journal is for people and dashboards. It is history and nothing more: no operation reads it to decide
anything, so it can be deleted at any moment.

Read the chapters in this order, after `redaction` one level up:

1. `layout`, `record`: where the journal is, and one line of it.
2. `state`: the journal, and what surrounds it.
3. `sanitizing`: what may be kept of an event's data.
4. `locking`: how writers take turns.
5. `journal`: what any request may do to the journal.
6. `history`: nothing depends on the journal.
7. `hooks`: which operations append which events.
8. `reading`: queries.
9. `crashing`: appends that are cut short, or that race.

What a stored journal shows is in `audit`, one level up.
"""

from busspec import harness

ANSWERS = harness.answers("events")
