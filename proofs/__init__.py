"""Contracts over the spec, which CrossHair proves for every input within their bounds. See docs/proofs.md."""
