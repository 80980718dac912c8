"""Fits the network that cites sentences (`fit`), and scores it on HotpotQA's dev file (`score`)."""

import json
import os
import random
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

import graphqa
from benchmarks.common import DATA, answered, print_tables
from graphqa.models.reader import citations
from graphqa.text.tfidf import tfidf_order

QUESTIONS = int(os.environ.get("GRAPHQA_QUESTIONS", "300"))

_PHRASE = re.compile(r"[A-Z0-9]\w+(?: [A-Z]\w+)*")
_WRONG_ANSWERS = 0.3
_FROM_2WIKI = 700  # its sentences are far more alike than HotpotQA's, and would drown them


def imitations(example: graphqa.Example, generator: random.Random) -> Iterator[tuple[list, str]]:
    """What a reader may hand over: the right documents, too many or too few, and an answer."""
    texts, gold = [own.content for own in example.documents], list(example.supporting)
    others = [doc for doc in tfidf_order(example.question, texts) if doc not in gold]
    some_gold = generator.sample(gold, len(gold) - (generator.random() < 0.4))
    some_others = generator.sample(others[:4], min(len(others), generator.randint(1, 2)))
    for documents in (gold, gold + others[: generator.randint(1, 3)], some_gold + some_others):
        answer = example.answers[0]
        if generator.random() < _WRONG_ANSWERS and answer not in ("yes", "no"):
            phrases = _PHRASE.findall(texts[generator.choice(documents)])
            answer = generator.choice(phrases or [answer])
        yield documents, answer


def fit() -> Iterator[list]:
    generator = random.Random(0)
    hotpot = graphqa.read_examples(DATA / "hotpotqa/train.json.gz")
    wiki = list(graphqa.read_examples(DATA / "2wiki/train.json.gz"))[:_FROM_2WIKI]
    cases = [(e, *case) for e in hotpot for case in imitations(e, generator)]
    cases += [(e, *generator.choice(list(imitations(e, generator)))) for e in wiki]
    rows, labels = [], []
    for example, documents, answer in cases:
        places, features = citations.sentence_features(example, documents, answer)
        rows.append(features)
        labels += [place in example.supporting_facts for place in places]
    network = MLPClassifier((24,), alpha=0.1, max_iter=30, learning_rate_init=3e-3, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network.fit(np.vstack(rows), labels)
    layers = [
        {"weight": weight.round(3).tolist(), "bias": bias.round(3).tolist()}
        for weight, bias in zip(network.coefs_, network.intercepts_, strict=True)
    ]
    written = json.dumps({"layers": layers}, separators=(",", ":"))
    Path(citations.__file__).with_suffix(".json").write_text(written + "\n")
    yield [len(cases), len(labels), f"{network.loss_:.3f}"]


def score() -> Iterator[list]:
    whole = list(graphqa.read_examples(DATA / "hotpotqa/dev.json.gz"))
    examples = random.Random(0).sample(whole, len(whole))[:QUESTIONS]
    predictions = answered("citations", "pretrained", examples)
    pairs = list(zip(examples, predictions, strict=True))
    ways = {
        "the sentences that are cited": [own.sentences for own in predictions],
        "the first sentence of each passage read": [
            [(doc, 0) for doc in own.evidence] for own in predictions
        ],
        "every sentence read": [
            [(doc, n) for doc in p.evidence for n in range(len(e.sentence_starts[doc]))]
            for e, p in pairs
        ],
    }
    for name, found in ways.items():
        yield [name, *agreement(found, examples)]
    found = [citations.cite(e, e.supporting, e.answers[0]) for e in whole]
    yield ["cited, given the gold passages and answer", *agreement(found, whole)]


def agreement(found: list, examples: list[graphqa.Example]) -> list:
    sets = [(set(own), set(e.supporting_facts)) for own, e in zip(found, examples, strict=True)]
    f1 = 100 * np.array([2 * len(own & gold) / (len(own) + len(gold)) for own, gold in sets])
    error, exact = f1.std() / len(f1) ** 0.5, np.mean([own == gold for own, gold in sets])
    return [len(examples), f"{f1.mean():.1f} ± {error:.1f}", f"{100 * exact:.1f}"]


if __name__ == "__main__":
    print_tables(
        {
            "fit": ("The citation network", ["cases", "sentences", "loss"], fit),
            "score": ("Supporting facts", ["method", "questions", "F1", "exact"], score),
        }
    )
