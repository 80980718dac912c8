"""The corpus index, and the passages near a question."""
