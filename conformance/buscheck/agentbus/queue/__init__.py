"""The `queue` profile.

The bus's files are its whole state, so the driver reads them after every request, and the spec judges the
difference. Each step starts from what is really on the disk, so one broken rule does not hide the next.
"""
