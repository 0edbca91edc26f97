"""Where the journal is: a plain file that only its owner can read, made on first use."""

DIRECTORY = "events"
JOURNAL = "events/runtime.jsonl"
LOCK = "events/.append.lock"
MODE = 0o600
