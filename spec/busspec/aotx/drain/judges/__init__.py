"""The judges: what a drain may have written, given the records that it was offered.

The chapters beside this package declare the rules and give one exact rendering. The judges allow every other that
the documents do. They yield `Holds`, and a run of the suite and `buscheck validate` read the same ones.

From one line up to a whole run:

1. `verdicts`: how the judges speak.
2. `lines`: a line by itself.
3. `busfile`: a line among those of its file.
4. `expectations`: whether a record has to give a line, may, or must not.
5. `pairing`: which line came from which record.
6. `bodies`, `targets`, `timing` and `spelling`: a line's text, references, times and bytes, against its record.
7. `audit`: all the lines of a boot, by means of those.
8. `bus_directory`: the daily files as they grow.
9. `segments`: the frames and blocks that are stored.
10. `runs`: the verbs `start`, `take` and `stop`.
11. `takeovers`: what several drains leave between them, when one is cut short.

A journal that is found on disk shows less than a run that was watched, and is allowed more:

12. `saved_lines`: a bus file with no records beside it.
13. `saved_segments`: a boot's segments by themselves.
14. `saved_boot`: its records against its lines, which wait in a `line_queue`.
15. `silences`: the records that have no line, and the selection that would explain them.
16. `shortcut`: the same, sooner, for as long as the lines are just what the spec renders.
"""
