"""Tokens, stems, names, tags and encoders."""
