"""Checks and drivers for the aotx profiles."""
