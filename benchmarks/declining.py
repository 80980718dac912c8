"""Whether `ask` is right, and whether it says when it does not know.

`fit` writes the weights of its confidence, from training questions alone. `pooled` and `manuals`
report on others. Readings are kept in WORK, since they are nearly all of the cost: delete
WORK/readings after a change to the reader's code.
"""

import json
import os
import random
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from graphqa.corpus.recall import supports
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import graphqa
from benchmarks.common import DATA, WORK, kept, print_tables
from benchmarks.notes import note_questions
from graphqa.api.asking import THRESHOLD
from graphqa.corpus.hits import chain_to_read
from graphqa.corpus.query import Query
from graphqa.metrics import example_scores
from graphqa.models.reader import confidence
from graphqa.readers.prompts import fit_prompt

QUESTIONS = Path(__file__).parent / "questions"
PER_SET = int(os.environ.get("GRAPHQA_QUESTIONS", "300"))

_NODE = Path("/usr/share/doc/nodejs")
_NODE_PAGES = """SECURITY GOVERNANCE api/corepack api/debugger api/documentation api/intl api/os
    api/querystring api/repl api/timers api/tracing contributing/backporting-to-release-lines
    contributing/building-node-with-ninja contributing/collaborator-guide contributing/commit-queue
    contributing/offboarding contributing/pull-requests contributing/technical-values"""
MANUALS = {
    "npm": [Path("/usr/lib/node_modules/npm/docs/content")],
    "cmake": [Path("/usr/share/cmake-3.25/Help")],
    "node": [_NODE / f"{page}.md" for page in _NODE_PAGES.split()],
}
_TRAINING = {
    "musique": ("musique/sample.jsonl.gz", 20),
    "2wiki": ("2wiki/train.json.gz", 12),
    "hotpotqa": ("hotpotqa/train.json.gz", 18),
}
_NOTES = 120
# A longer answer is wrong whatever it holds, or quoting a whole page would always be right.
_LONGEST = {"how-to": 1500, "list": 3000, "number": 300, "two hops": 300}


class Case(NamedTuple):
    question: str
    answer: str | None
    signs: dict[str, float]
    right: bool
    answerable: bool

    @property
    def confidence(self) -> float:
        return 0 if self.answer is None else confidence.confidence(self.signs)

    @property
    def given(self) -> bool:
        return self.confidence >= THRESHOLD


class Remembering:
    """The pretrained reader, which reads no prompt twice."""

    def __getattr__(self, name: str) -> Any:
        return getattr(reader().model.lm, name)

    def read(self, prompts: Sequence[graphqa.Prompt]) -> list[graphqa.Reading]:
        read = reader().model.lm.read
        return [graphqa.Reading(**self._known("read", prompts, lambda: vars(read(prompts)[0])))]

    def doubt(self, prompts: Sequence[graphqa.Prompt]) -> list[float]:
        return self._known("doubt", prompts, lambda: reader().model.lm.doubt(prompts))

    def _known(self, kind: str, prompts: Sequence[Any], measure: Callable[[], Any]) -> Any:
        [prompt] = prompts
        name = kept(kind, self.settings.model, self.settings.weights, prompt.text).name
        if not (path := WORK / "readings" / name).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(measure()))
        return json.loads(path.read_text())


class Subject(graphqa.Corpus):
    """A corpus from which passages can be taken out."""

    without: Sequence[int] = ()
    _reader = Remembering()

    def search(self, question: str, top_k: int = 5, retriever: Any = None) -> list[graphqa.Hit]:
        return self._retriever(retriever).search(self._index, question, top_k, self.without)

    def unknown_words(self, question: str) -> list[str]:
        queries = (
            Query(self._index, w, without=self.without) for w in re.findall(r"\w+", question)
        )
        return [own.question for own in queries if len(own.terms) and not len(own.by_bm25(1))]

    def case(self, question: str, is_right: Any, answerable: bool = True) -> Case:
        attempt = self._attempt(question)
        right = answerable and attempt.answer is not None and is_right(attempt.answer)
        return Case(question, attempt.answer, dict(attempt.signs), bool(right), answerable)


@cache
def reader() -> graphqa.Run:
    return graphqa.Run.load("pretrained")


def indexed(name: str, paths: Sequence[Path], retriever: str = "graph") -> Subject:
    """WORK may hold the corpus under this name already; it is not brought up to date."""
    if not (WORK / name).exists():
        graphqa.index_documents(paths, WORK / name)
    return Subject(WORK / name, run=reader(), retriever=retriever)


def with_and_without(corpus: Subject, source: Path, count: int) -> Iterator[Case]:
    """Each question twice: of the whole corpus, and with its supporting passages taken out."""
    examples = list(graphqa.read_examples(source))
    random.Random(0).shuffle(examples)
    for example in examples[:count]:

        def is_right(answer: str, example: graphqa.Example = example) -> bool:
            return example_scores([answer], [example])[0] >= 50

        corpus.without = ()
        yield corpus.case(example.question, is_right)
        corpus.without = [
            hit.number
            for gold in (example.documents[position] for position in example.supporting)
            for hit in corpus.search(gold.content[:2000], 10, "bm25")
            if supports(hit, gold)
        ]
        yield corpus.case(example.question, is_right, answerable=False)


def labelled(name: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (QUESTIONS / f"{name}.jsonl").read_text().splitlines()]


def matches(label: dict[str, Any], answer: str) -> bool:
    patterns = (re.search(own, answer, re.IGNORECASE | re.DOTALL) for own in label["patterns"])
    return len(answer) <= _LONGEST.get(label["kind"], -1) and all(patterns)


def manual_cases(name: str, retriever: str = "graph") -> Iterator[Case]:
    for label in labelled(name):
        corpus = indexed(label["manual"], MANUALS[label["manual"]], retriever)
        yield corpus.case(
            label["question"], lambda text, own=label: matches(own, text), bool(label["patterns"])
        )


def note_cases() -> Iterator[Case]:
    for notes, question, gold in note_questions(_NOTES):
        corpus = Subject(texts=notes, run=reader())
        yield corpus.case(question, lambda text, gold=gold: gold in text, gold is not None)


def wikipedia_cases() -> Iterator[Case]:
    for name, (file, count) in _TRAINING.items():
        pool = WORK / f"train-{name}.json"
        if not (WORK / pool.stem).exists():
            documents = {own for e in graphqa.read_examples(DATA / file) for own in e.documents}
            pool.write_text(json.dumps([own.model_dump() for own in sorted(documents, key=repr)]))
        yield from with_and_without(indexed(pool.stem, [pool]), DATA / file, count)


def fit_weights(cases: Sequence[Case]) -> dict[str, dict[str, float]]:
    """One model for each choice of the optional signs, from the cases that have those."""
    tried, optional, models = [c for c in cases if c.signs], confidence.OPTIONAL_SIGNS, {}
    always = [name for name in tried[0].signs if name not in optional]
    for chosen in (
        own for size in range(len(optional) + 1) for own in combinations(optional, size)
    ):
        usable = [case for case in tried if case.signs.keys() >= set(chosen)]
        names = [*always, *chosen]
        rows = [[case.signs[name] for name in names] for case in usable]
        model = LogisticRegression(C=3, max_iter=1000).fit(rows, [case.right for case in usable])
        weights = np.r_[model.intercept_, model.coef_[0]].round(3).tolist()
        models[confidence.model_name(chosen)] = dict(zip(["bias", *names], weights, strict=True))
    return models


def summary(name: str, cases: Sequence[Case]) -> list[Any]:
    right = [case for case in cases if case.right]
    unanswerable = [case for case in cases if not case.answerable]
    sure, truth = (
        np.array(own) for own in zip(*((c.confidence, c.right) for c in cases), strict=True)
    )
    bins = np.minimum(sure * 5, 4).astype(int)
    error = np.abs(np.bincount(bins, sure - truth)).sum() / len(cases)
    return [
        name,
        f"{np.mean([not case.given for case in unanswerable]):.0%} of {len(unanswerable)}",
        f"{np.mean([case.given for case in right]):.0%} of {len(right)}",
        f"{roc_auc_score(truth, sure):.2f}",
        f"{100 * error:.1f}",
    ]


def fit() -> Iterator[list[Any]]:
    groups = {
        "Wikipedia": list(wikipedia_cases()),
        "notes": list(note_cases()),
        "Node.js": list(manual_cases("tuning")),
    }
    models = fit_weights([case for cases in groups.values() for case in cases])
    Path(confidence.__file__).with_suffix(".json").write_text(json.dumps(models, indent=1) + "\n")
    confidence._weights.cache_clear()
    return (summary(*group) for group in groups.items())


def pooled() -> Iterator[list[Any]]:
    everything = []
    for name in _TRAINING:
        stem = DATA / "pooled" / name.replace("2wiki", "2wikimultihopqa")
        corpus = indexed(f"pooled-{name}", [Path(f"{stem}_corpus.json.gz")])
        cases = list(with_and_without(corpus, Path(f"{stem}.json.gz"), PER_SET))
        everything += cases
        yield summary(name, cases)
    yield summary("all", everything)


def plain_bm25(label: dict[str, Any]) -> str:
    """The reader's own words on BM25's first five passages, unless it would rather decline."""
    corpus, question = indexed(label["manual"], [], "bm25"), label["question"]
    documents = tuple(hit.document for hit in chain_to_read(corpus.search(question)))
    example = graphqa.Example(id="question", question=question, documents=documents)
    lm = Remembering()
    prompt = fit_prompt(lm, example, range(len(documents))).prompt
    given = lm.doubt([prompt])[0] < 0.5
    return outcome(label, given, given and matches(label, lm.read([prompt])[0].answer))


def outcome(label: dict[str, Any], given: bool, right: bool) -> str:
    if given:
        return "right" if right else "wrong"
    return "declined" if label["patterns"] else "right"


def manuals() -> Iterator[list[Any]]:
    labels = labelled("manuals")
    outcomes = {
        f"ask --retriever {retriever}": [
            outcome(label, case.given, case.right)
            for label, case in zip(labels, manual_cases("manuals", retriever), strict=True)
        ]
        for retriever in ("graph", "bm25")
    } | {"BM25 and the reader alone": list(map(plain_bm25, labels))}
    for name, own in outcomes.items():
        kinds = Counter(q["kind"] for q, o in zip(labels, own, strict=True) if o == "right")
        totals = (own.count(kind) for kind in ("right", "wrong", "declined"))
        yield [name, *totals, *(kinds[kind] for kind in [*_LONGEST, "unanswerable"])]


if __name__ == "__main__":
    columns = [
        "",
        "declined with no answer there",
        "right answers kept",
        "AUC",
        "calibration error",
    ]
    kinds = ["", "right", "wrong", "declined", *_LONGEST, "unanswerable"]
    print_tables(
        {
            "fit": ("Confidence on the questions that it is fitted on", columns, fit),
            "pooled": ("Declining on the pooled corpora", columns, pooled),
            "manuals": ("60 questions over npm's and CMake's manuals", kinds, manuals),
        }
    )
