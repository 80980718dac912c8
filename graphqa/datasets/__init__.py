"""One format for each kind of question file, all read to `Example`; downloads; generated data."""

from graphqa.datasets.examples import read_examples

__all__ = ["read_examples"]
