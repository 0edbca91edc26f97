"""The reference event journal."""
