"""The one pipeline: search, read, quote, cite and decline."""
