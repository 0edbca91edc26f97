"""The `drain` profile, and the validator of bus files, segments and journals.

Both judge with the same parts. `lines` checks a line by itself and `busfile` against its file.
`expectations` says what a record may give, `pairing` finds each record's line, and `audit` compares the two
with the help of `bodies` and `targets`.
"""
