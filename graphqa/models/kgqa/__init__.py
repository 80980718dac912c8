"""Answers with the entities of a knowledge graph."""
