"""Fits the models that tell what kind of answer a question asks for, and writes their weights.

They learn from `questions/intents.txt` and from training questions of public sets, which are
labelled by the length of their answers.
"""

import json
import random
import re
from collections.abc import Iterator
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

from benchmarks.common import DATA, print_tables
from graphqa import read_examples
from graphqa.answering import intent

_THINGS = """the Otter drill, the Birch server, Anna Berg, Kofi Idris, the blue van, Plan B, Halden,
    the Comet 300, the north tower, Lake Orta, the basic plan, Acme, the old boiler, Quarry Road"""
_NOUNS = """tool part material service program animal plant function benefit risk item device drug
    metric dataset field test event course product option topic area signal format game"""
_VERBS = "use need offer support cover produce carry track accept mention grow recommend"
_FILLINGS = 3
# Each file, its split, and how many questions are taken.
_PUBLIC = [
    ("squad/half-of-dev-v2.json.gz", None, 2000),
    ("narrativeqa", "train", 900),
    ("hotpotqa/train.json.gz", None, 400),
    ("musique/sample.jsonl.gz", None, 100),
]
_PUBLIC_WEIGHT = 0.3
_BRIEF_WORDS, _WHOLE_WORDS = 3, 8


class Labelled(NamedTuple):
    question: str
    whole: bool
    operators: frozenset[str] = frozenset()
    line: int = -1


def written() -> Iterator[Labelled]:
    draw, things, whole = random.Random(0), re.split(r",\s+", _THINGS), False
    text = (Path(__file__).parent / "questions" / "intents.txt").read_text("utf-8")
    for number, line in enumerate(text.splitlines()):
        if line[0] in "#[":
            whole = line == "[whole]"
            continue
        for _ in range(_FILLINGS * (3 if "{noun}" in line else 1)):
            words = {"noun": draw.choice(_NOUNS.split()), "verb": draw.choice(_VERBS.split())}
            filled = line.format(**dict(zip("abc", draw.sample(things, 3), strict=True)), **words)
            operators = frozenset(re.findall(r"\*(\w+)\*", line))
            yield Labelled(filled.replace("*", ""), whole, operators, number)


def public() -> Iterator[Labelled]:
    """Questions that offer a choice, or take yes or no, may compare, and so are left out."""
    for path, split, count in _PUBLIC:
        examples, found = list(read_examples(DATA / path, split=split)), []
        random.Random(0).shuffle(examples)
        for example in examples:
            lengths = [len(answer.split()) for answer in example.answers if answer]
            if not lengths or " or " in example.question or example.answers[0] in ("yes", "no"):
                continue
            is_series = all(" and " in answer for answer in example.answers)
            whole = is_series or min(lengths) >= _WHOLE_WORDS
            # A story's readers also put their reasons in two or three words.
            if whole or (max(lengths) <= _BRIEF_WORDS and path != "narrativeqa"):
                found.append(Labelled(example.question, whole))
        yield from found[:count]


def logistic(rows: list[tuple[set[str], bool, float]]) -> dict[str, float]:
    """Each row has its cues, its label and its weight. An L1 penalty keeps the file small."""
    cues, labels, weights = zip(*rows, strict=True)
    vectorizer = CountVectorizer(analyzer=sorted, min_df=3)
    model = LogisticRegression(l1_ratio=1, solver="liblinear", random_state=0)
    model.fit(vectorizer.fit_transform(cues), labels, weights)
    names = ["", *vectorizer.get_feature_names_out()]
    fitted = zip(names, [*model.intercept_, *model.coef_[0]], strict=True)
    return {cue: round(weight, 2) for cue, weight in fitted if abs(weight) > 0.05}


def write(labelled: list[Labelled]) -> None:
    questions, words = [], []
    for each in labelled:
        spelled, weight = intent.words_of(each.question), 1 if each.line >= 0 else _PUBLIC_WEIGHT
        questions.append((intent.question_cues(spelled), each.whole, weight))
        for word, cues in zip(spelled, intent.word_cues(spelled), strict=True):
            calls = word in each.operators
            words.append((cues, calls, weight * (1 + 2 * calls)))
    models = {"whole": logistic(questions), "operator": logistic(words)}
    Path(intent.__file__).with_suffix(".json").write_text(json.dumps(models) + "\n")


def fit() -> Iterator[list[str]]:
    """A fifth of the wordings is held out to be scored, and then all are learned."""
    labelled = [*written(), *public()]
    is_held = [(each.line if each.line >= 0 else at) % 5 == 0 for at, each in enumerate(labelled)]
    held = [*compress(labelled, is_held)]
    write([each for each, out in zip(labelled, is_held, strict=True) if not out])
    found = [intent.intent_of(each.question) for each in held]
    for name, is_written in (("Model-labelled", True), ("Public", False)):
        marks = [
            ((whole > 0.5) == each.whole, (max(operators.values()) > 0.5) == bool(each.operators))
            for each, (whole, operators) in zip(held, found, strict=True)
            if (each.line >= 0) == is_written
        ]
        yield [name, str(len(marks)), *(f"{100 * share:.0f}" for share in np.mean(marks, axis=0))]
    write(labelled)


if __name__ == "__main__":
    header = ["Held out", "Questions", "Whole or brief, % right", "Calls for working out, % right"]
    print_tables({"fit": ("The kind of answer that is asked for", header, fit)})
