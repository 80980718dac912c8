"""Which of an example's supporting passages a search has found."""

from collections.abc import Sequence

from graphqa.corpus.search import Hit
from graphqa.example import Document, Example

_SHORTEST_PART = 20


def supports(hit: Hit, gold: Document) -> bool:
    """Whether they are one passage, spacing aside. A user's files may be cut otherwise than the
    questions quote them, so a part counts for the whole, and a bare title for its document."""
    found, wanted = "".join(hit.text.split()), "".join(gold.text.split())
    if not wanted:
        return bool(gold.title) and gold.title in (hit.title, hit.source, *hit.headings)
    if gold.title and hit.title and gold.title not in (hit.title, *hit.headings):
        return found == wanted
    part, whole = sorted([found, wanted], key=len)
    return part == whole or (len(part) >= _SHORTEST_PART and part in whole)


def recall(hits: Sequence[Hit], example: Example, k: int) -> float:
    """The share of the supporting passages that are among the first `k` hits."""
    gold = {example.documents[position] for position in example.supporting}
    return sum(any(supports(hit, own) for hit in hits[:k]) for own in gold) / len(gold)
