"""A model's trace as a page."""
