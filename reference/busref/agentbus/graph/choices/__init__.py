"""The one outcome that the reference picks wherever the spec allows several. Nothing here has an effect.

Functions take a graph's record and return a new one. Each module but `changes` is named for a chapter of the spec.
"""
