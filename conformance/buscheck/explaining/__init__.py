"""Answering questions about the spec: where a rule is judged, an example of it, and what each step allows."""
