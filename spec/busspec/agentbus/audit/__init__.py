"""The audit of a stored bus: could what its files tell have lawfully happened?

It declares no rule. It reads the journal through the models of the other profiles, holds it against the records,
the inboxes and git, and names the rule that would have had to be broken. Three facts set its limits:

- The journal may lose any event, or be deleted. So no event is ever owed, and a gap in a story is only a note.
- State is stored before its event. So a record may be ahead of the journal, and never behind it.
- People prune old files, and writers that take no lock race. A finding that these could explain is *doubtful*.

Read the chapters in this order:

1. `facts`: what the audit is given, and what it says.
2. `lines`: the journal as a file.
3. `messages`, `tasks`, `graphs`, `sessions`: the story of one subject, and how it has to end.
4. `stories`: telling them all from one pass over the journal.
5. `attention`: what is lawful, and still needs an operator.
"""
