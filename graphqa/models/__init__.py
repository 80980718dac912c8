"""Trained models. Each registers itself under the name that a recipe's `architecture` gives."""
