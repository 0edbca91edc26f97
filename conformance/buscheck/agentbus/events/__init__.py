"""The checks of the `events` profile."""
