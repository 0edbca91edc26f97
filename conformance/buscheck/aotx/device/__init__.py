"""The `device` profile: the aotx append, on any device that can exchange lines of text."""
