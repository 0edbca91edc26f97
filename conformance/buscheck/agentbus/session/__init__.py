"""The checks of the `session` profile."""
