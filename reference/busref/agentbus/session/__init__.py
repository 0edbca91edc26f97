"""Execution Sessions. `manager` is the way in; `host` and `terminal` run in a process of their own."""
