"""The checks of the `task` profile."""
