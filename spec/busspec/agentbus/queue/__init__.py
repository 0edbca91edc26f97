"""The `queue` profile: agents, their inboxes and their states.

A message is a file, and its stage is the directory that holds it. Each arrow is one `rename`:

    send ──> new ──claim──> processing ──complete──> processed
              │  <─recover─
              └──claim, if it cannot be read──> quarantine

Read the chapters in this order, after `instants` and `records` one level up:

1. `layout`: the directory, how files get into it, and links.
2. `registry`: who the agents are.
3. `message`: the bytes of a message.
4. `sending`: names, order and dedupe keys.
5. `locks`: how processes take turns.
6. `claiming`: claims, leases, quarantine and completion.
7. `recovery`: taking back an abandoned claim.
8. `states`: agent states, and `status`.
9. `durability`: what a kill, a failing disk or a power cut may leave.
10. `abstract`: an inbox with the files left out, which operations that overlap have to agree with.

An operation that refuses changes no message and no record. Where several reasons apply, any will do.
"""

from busspec import harness

ANSWERS = harness.answers("queue")
