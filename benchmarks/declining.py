"""Whether `ask` says when it does not know.

`fit` writes the weights of its confidence, from training questions alone. `hops` reports on others.
"""

import json
import os
import random
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from sklearn.metrics import roc_auc_score

from benchmarks.common import DATA, WORK, indexed, print_tables
from benchmarks.evidence_data import MULTI_HOP, shuffled
from benchmarks.files import (
    files_corpus,
    holds_evidence,
    is_right,
    labels,
    reader,
    table_questions,
)
from benchmarks.notes import note_questions
from benchmarks.retriever_data import wikipedia, wikipedia_corpora
from graphqa import Document, Example
from graphqa.answering import confidence
from graphqa.answering.confidence import Candidate, better
from graphqa.answering.outcome import THRESHOLD, Question
from graphqa.answering.pipeline import Pipeline
from graphqa.answering.reading import ReadingStage
from graphqa.answering.wording import Words
from graphqa.corpus.gold import GoldPassages
from graphqa.corpus.hits import Hit
from graphqa.corpus.index import CorpusIndex
from graphqa.corpus.source import Source
from graphqa.metrics import example_scores

POOLED = {"MuSiQue": "musique", "2Wiki": "2wikimultihopqa", "HotpotQA": "hotpotqa"}
PER_SET = int(os.environ.get("GRAPHQA_QUESTIONS", "30"))

# The features of each model, with the only sign that each weight may take.
_MET = {"stated": 1, "covered": 1, "stranded": -1, "unknown": -1, "other_name": -1}
_MET |= {"relevance": 1, "doubt": -1}
_SIGNS = {
    "phrase": _MET
    | {"answer_probability": 1, "prior": 1, "yes_or_no": -1, "choice": -1, "echo": -1, "whole": -1},
    "quotation": _MET | {"agreement": 1, "whole": 1},
    "comparison": {"answer_probability": 1, "covered": 1, "unknown": -1},
    "answerable": _MET | {"best_relevance": 1, "whole": 1},
}
_LACKING = ((), ("doubt",), ("doubt", "answer_probability"))  # what a reader may be unable to give
_PENALTY = 1.0


class Case(NamedTuple):
    """The two candidates for a question, and which of them are right."""

    question: str
    answerable: bool
    wants_quotation: bool
    phrase: Candidate
    quotation: Candidate | None
    right: tuple[bool, bool]

    @property
    def given(self) -> tuple[float, bool]:
        """The confidence of the answer that `ask` chooses, and whether it is right."""
        chosen = better(self.phrase, self.quotation, self.wants_quotation)
        return chosen.confidence, self.right[chosen is self.quotation]


@cache
def _stages() -> tuple[Pipeline, ReadingStage]:
    return Pipeline.of_run(reader()), ReadingStage(reader(), None, None, THRESHOLD)


def found(source: Source, question: str) -> Question:
    return _stages()[0].search(source, Example(id="question", question=question))


def case(
    source: Source, question: str, judge: Callable[[Candidate], bool], answerable=True
) -> Case:
    with torch.no_grad():
        [draft] = _stages()[1].drafts([found(source, question)])
        candidates = draft.phrase, _stages()[1].quotation(draft)
    phrase, quotation = (bool(each and judge(each)) for each in candidates)
    return Case(question, answerable, draft.wants_quotation, *candidates, (phrase, quotation))


def gives(example: Example, candidate: Candidate) -> bool:
    """A phrase is right above an F1 of 50, and a quotation if it holds the answer."""
    if not any(example.answers):
        return False
    if candidate.model != "quotation":
        return example_scores([candidate.text], [example])[0] > 50
    asked, quoted = Words.of(example.question), Words.of(candidate.text)
    return any(
        quoted.holds(gold) and not asked.holds(gold) for gold in map(Words.of, example.answers)
    )


def without_a_hop(index: CorpusIndex, example: Example) -> Source:
    """The corpus, less one of the question's supporting passages."""
    gold = GoldPassages(index, example)
    missing = random.Random(example.id).choice([*gold.grades])
    return Source(index, without=[n for n in range(len(index)) if missing in gold.held_by(n)])


def _kept(name: str, build: Callable[[], Path]) -> CorpusIndex:
    return CorpusIndex.load(WORK / name if (WORK / name).exists() else build())


def file_cases() -> Iterator[Case]:
    """Every other answerable question is asked again, without the passages that answer it."""
    index = CorpusIndex.load(files_corpus())
    passages = [Hit.at(index, number, 0) for number in range(len(index))]
    for at, label in enumerate(labels("tune")):
        judge = partial(_holds_facts, label)
        yield case(Source(index), label["question"], judge, "facts" in label)
        if "facts" in label and at % 2:
            last = label | {"evidence": label["evidence"][-1:]}
            without = [hit.number for hit in passages if holds_evidence(last, [hit])]
            yield case(Source(index, without=without), label["question"], judge, False)


def multi_hop_cases() -> Iterator[Case]:
    """Those that the evidence network has not learned, whole and with a hop missing."""
    index = _kept("wikipedia", lambda: wikipedia_corpora()["titled"])
    known = {example.id for example, _ in wikipedia()}
    for name, count in (("musique", 5), ("2wiki", 12), ("hotpotqa", 9)):
        for example in [e for e in shuffled(MULTI_HOP[name][0]) if e.id in known][:count]:
            yield case(Source(index), example.question, partial(gives, example))
            judge = partial(_gives_by_more_than_luck, example)
            yield case(without_a_hop(index, example), example.question, judge, False)


def _gives_by_more_than_luck(example: Example, candidate: Candidate) -> bool:
    is_toss = candidate.features.get("yes_or_no") or candidate.features.get("choice")
    return not is_toss and gives(example, candidate)


def squad_cases() -> Iterator[Case]:
    for example in shuffled("squad/half-of-dev-v2.json.gz")[:36]:
        source = Source.of_documents(example.documents)
        yield case(source, example.question, partial(gives, example), any(example.answers))


def table_cases() -> Iterator[Case]:
    for label, texts in table_questions("tune", "span", 12):
        source = Source.of_documents([Document(text=text) for text in texts])
        yield case(source, label["question"], partial(_holds_facts, label))


def _holds_facts(label: dict[str, Any], candidate: Candidate) -> bool:
    return is_right(label, candidate.text)


def note_cases() -> Iterator[Case]:
    for notes, question, answer in note_questions(56):
        example = Example(id="note", question=question, answers=(answer or "",))
        source = Source.of_documents(notes)
        yield case(source, question, partial(gives, example), answer is not None)


FIELDS = {
    "Files": file_cases,
    "Multi-hop": multi_hop_cases,
    "Notes": note_cases,
    "SQuAD 2.0": squad_cases,
    "TAT-QA": table_cases,
}


def logistic(
    rows: Sequence[tuple[dict[str, float], bool]], signs: dict[str, int]
) -> dict[str, float]:
    inputs = np.array([[1, *(features[name] for name in signs)] for features, _ in rows])
    truth = np.array([right for _, right in rows])
    # So that the penalty is alike for shares and for log-odds. The bias has a light one.
    scales = np.r_[0.3, np.maximum(inputs[:, 1:].std(0), 0.1)]

    def loss(weights: np.ndarray) -> float:
        odds = inputs @ weights
        return (np.logaddexp(0, odds) - truth * odds).sum() + _PENALTY * (
            (scales * weights) ** 2
        ).sum()

    bounds = [(None, None), *((0, None) if sign > 0 else (None, 0) for sign in signs.values())]
    weights = minimize(loss, np.zeros(len(bounds)), bounds=bounds).x.round(3).tolist()
    return dict(zip(["bias", *signs], weights, strict=True))


def fitted(cases: Sequence[Case]) -> dict[str, list[dict[str, float]]]:
    rows: dict[str, list] = {"answerable": []}
    for each in cases:
        if each.phrase.features:
            rows["answerable"].append((each.phrase.features, each.answerable))
        for candidate, right in zip((each.phrase, each.quotation), each.right, strict=True):
            if candidate and candidate.trust == 1:
                rows.setdefault(candidate.model, []).append((candidate.features, right))
    return {
        model: [
            logistic(
                rows[model], {name: sign for name, sign in signs.items() if name not in lacking}
            )
            for lacking in _LACKING
        ]
        for model, signs in _SIGNS.items()
    }


def write(models: dict[str, list[dict[str, float]]]) -> None:
    text = ",\n".join(f'"{name}": {json.dumps(fits)}' for name, fits in models.items())
    Path(confidence.__file__).with_suffix(".json").write_text(f"{{\n{text}\n}}\n")
    confidence.models.cache_clear()


def summary(name: str, cases: Sequence[Case]) -> list[Any]:
    sure, right = (np.array(column) for column in zip(*(each.given for each in cases), strict=True))
    given = sure >= THRESHOLD
    counts = [(given & right).sum(), (given & ~right).sum(), (~given).sum()]
    answerable = sum(each.answerable for each in cases)
    return [name, len(cases), answerable, *counts, f"{roc_auc_score(right, sure):.2f}"]


def fit() -> Iterator[list[Any]]:
    fields = {name: [*cases()] for name, cases in FIELDS.items()}
    write(fitted([each for cases in fields.values() for each in cases]))
    return (summary(*field) for field in fields.items())


def hops() -> Iterator[list[Any]]:
    """Each question is asked of its pooled corpus, less one of its supporting passages."""
    for name, stem in POOLED.items():
        path, counts = DATA / "pooled" / stem, {"right": 0, "wrong": 0, "declined": 0}
        folder = f"pooled-{stem.removesuffix('multihopqa')}"
        index = _kept(folder, partial(indexed, folder, Path(f"{path}_corpus.json.gz")))
        for example in shuffled(f"pooled/{stem}.json.gz")[:PER_SET]:
            answer = _stages()[0].ask(without_a_hop(index, example), example).prediction
            models = ("phrase", "quotation")
            right = any(gives(example, Candidate(model, answer.answer)) for model in models)
            counts["declined" if answer.declined else "right" if right else "wrong"] += 1
        yield [name, PER_SET, *counts.values()]


if __name__ == "__main__":
    verdicts = ["Right", "Wrong", "Declined"]
    header = ["Field", "Questions", "Answerable", *verdicts, "AUC"]
    print_tables(
        {
            "hops": ("With one hop's passage missing", ["Set", "Questions", *verdicts], hops),
            "fit": ("Confidence on the questions that it is fitted on", header, fit),
        }
    )
