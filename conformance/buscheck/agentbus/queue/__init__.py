"""The `queue` profile.

The bus's files are its whole state, so the model reads them before and after every request, and judges the
difference. Each step starts from what is really on the disk, so one broken rule does not hide the next.
"""
