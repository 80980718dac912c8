"""Graph builders, each from an `Example` to a `Data`, and the stores that hold their graphs."""
