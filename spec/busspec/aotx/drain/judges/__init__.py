"""The judges of what a drain wrote."""
