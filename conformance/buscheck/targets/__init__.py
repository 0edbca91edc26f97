"""Reaching an implementation: one request, one reply, whatever carries them."""
