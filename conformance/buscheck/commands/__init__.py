"""One module for each `buscheck` command, with `add_flags(parser)` and `main(arguments)`."""
