"""Scores for what an answer rests on, as HotpotQA's, 2Wiki's and MuSiQue's scorers define them."""

from collections.abc import Collection, Iterable
from math import prod

from graphqa.example import Example, Prediction
from graphqa.metrics.overlap import Overlap, unpunctuated


def facts(prediction: Prediction, example: Example) -> Overlap:
    """A fact is a title and a sentence's number, so documents that share a title are one."""
    titles = dict(enumerate(document.title for document in example.documents))
    gold = {(titles[d], s) for d, s in example.supporting_facts} | set(example.unplaced_facts)
    predicted = {(titles.get(d, f"\0{d}"), s) for d, s in prediction.sentences or ()}
    if example.format != "2wiki":
        return _compare(predicted, gold)
    return _compare(*([(title.lower(), s) for title, s in side] for side in (predicted, gold)))


def triples(prediction: Prediction, example: Example) -> Overlap:
    predicted = {tuple(map(unpunctuated, triple)) for triple in prediction.triples or ()}
    gold = [
        ({*map(unpunctuated, heads)}, unpunctuated(relation), {*map(unpunctuated, tails)})
        for heads, relation, tails in example.supporting_triples
    ]
    right = sum(
        any(head in heads and relation == link and tail in tails for heads, link, tails in gold)
        for head, relation, tail in predicted
    )
    return Overlap.of(right, len(predicted), len(gold))


def paragraphs_f1(prediction: Prediction, example: Example) -> float:
    predicted, gold = set(prediction.cited_documents), set(example.supporting)
    return _compare(predicted, gold).f1 if predicted or gold else 1.0


def joint(parts: Iterable[Overlap]) -> Overlap:
    return Overlap(*map(prod, zip(*parts, strict=True)))


def _compare(predicted: Collection[object], gold: Collection[object]) -> Overlap:
    right = sum(item in gold for item in predicted)
    missed = sum(item not in predicted for item in gold)
    return Overlap.of(right, len(predicted), right + missed)
