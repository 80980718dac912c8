"""Recipes, the one fit loop, and runs."""
