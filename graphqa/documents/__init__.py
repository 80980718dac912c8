"""Users' files as passages."""
