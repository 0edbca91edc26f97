"""The reference runtime: the specification plus files, locks, processes and git."""
