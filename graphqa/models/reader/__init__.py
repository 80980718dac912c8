"""A pretrained reader, for which a graph selects the passages."""
