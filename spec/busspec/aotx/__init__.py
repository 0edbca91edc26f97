"""The aotx device bus, and the drain that writes it to disk."""
