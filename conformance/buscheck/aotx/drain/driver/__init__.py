"""Performing steps, and looking at what they did."""
