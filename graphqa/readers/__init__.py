"""Pretrained language models: passages in, an answer out."""
