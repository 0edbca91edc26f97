"""The `queue` profile: agents, their inboxes and their states.

A message is a file, and its stage is the directory that holds it. Each arrow is one `rename`:

    send ──> new ──claim──> processing ──complete──> processed
              │  <─recover─
              └──claim, if it cannot be read──> quarantine

Read the chapters in this order, after `busspec.model`, and `instants` and `records` one level up.

What there is:

1. `layout`: the directory, and how files get into it.
2. `state`: a bus as the verbs see it, and their replies.
3. `registry`: who the agents are, and `agent-add`.
4. `message`: the bytes of a message.

The way of a message:

5. `sending`: `send`, and dedupe keys.
6. `claiming`: `wait`, its order and its lease.
7. `quarantine`: what `wait` does with a file that it cannot deliver.
8. `completing`: `complete`, and who may ask for it.
9. `recovery`: `recover`, which takes back an abandoned claim.
10. `names`: names that are taken, or too long.

Around it:

11. `states`: `state` and `status`.
12. `waiting`: a `wait` that is blocked.
13. `locks`: how processes take turns.
14. `lifetime`: `init`, a restart and `clean`.
15. `bystanders`: what every verb has to leave alone.

When things go wrong:

16. `invariants`: what holds at every instant, and of a bus at rest.
17. `durability`: what a kill, a failing disk or a power cut may leave.
18. `racing`: what operations that overlap may do.
19. `command_line`: what a command owes a caller whose words or streams are odd.

Last, `reading` turns the files into a state. Only someone who checks an implementation needs it.
"""

from busspec import harness

ANSWERS = harness.answers("queue")
