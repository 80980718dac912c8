"""The triple index, the linking of words to it, ConceptNet paths and subgraphs."""
