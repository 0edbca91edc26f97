"""The checks of the `graph` profile."""
