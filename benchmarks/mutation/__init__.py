"""How many faults `buscheck run` finds when they are sown at random. docs/mutation.md gives the method."""
