"""The reference Task Graph runtime."""
