"""The reference aotx device append and drain."""
