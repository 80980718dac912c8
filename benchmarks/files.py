"""`ask` on papers, a handbook, a novel and office files, with model-labelled questions.

`report` scores the half on which nothing was tuned, and `tune` the other.
"""

import gzip
import json
import os
import random
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from statistics import median
from typing import Any

import graphqa
from benchmarks.common import DATA, WORK, print_tables

Label = dict[str, Any]

KINDS = ("fact", "list", "why", "table", "two-hop")
_MOST_WORDS = 200  # or quoting a whole page would always be right
_TABLE_QUESTIONS = int(os.environ.get("GRAPHQA_QUESTIONS", "24"))


def labels(half: str) -> list[Label]:
    """`facts` has the spellings of each fact that a right answer holds; `=no` is a whole answer.
    `evidence` has a phrase of each passage that is needed. An unanswerable question has neither."""
    path = Path(__file__).parent / "questions" / f"files-{half}.jsonl"
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def is_right(label: Label, answer: str) -> bool:
    def holds(fact: str) -> bool:
        if fact.startswith("="):
            return _plain(answer).strip(".") == _plain(fact[1:])
        ending = r"(?![.,]?\d)" * fact[-1].isdigit()
        return bool(re.search(rf"(?<!\w){re.escape(_plain(fact))}{ending}", _plain(answer)))

    facts = label.get("facts", [[]])
    return len(answer.split()) <= _MOST_WORDS and all(any(map(holds, fact)) for fact in facts)


def holds_evidence(label: Label, passages: list[Any]) -> bool:
    texts = [_plain(each.text) for each in passages if each.source.endswith(label["source"])]
    return all(any(_plain(phrase) in text for text in texts) for phrase in label["evidence"])


@cache
def files_corpus() -> Path:
    if not (WORK / "files").exists():
        folders = [DATA / "files" / name for name in ("papers", "handbook", "novel", "formats")]
        graphqa.index_documents(folders, WORK / "files")
    return WORK / "files"


@cache
def reader() -> graphqa.Run:
    return graphqa.Run.load("pretrained")


@cache
def asked(half: str, retriever: str) -> list[tuple[Label, graphqa.Answer]]:
    corpus = graphqa.Corpus(files_corpus(), run=reader(), retriever=retriever)
    return [(label, corpus.ask(label["question"])) for label in labels(half)]


def verdicts(answers: list[tuple[Label, graphqa.Answer]]) -> list[Any]:
    """How many are right, wrong and declined, and the median words of those that are given."""
    given = [(label, found.answer) for label, found in answers if found.answer is not None]
    right = sum(is_right(*pair) for pair in given)
    words = median([len(answer.split()) for _, answer in given] or [0])
    return [right, len(given) - right, len(answers) - len(given), f"{words:g}"]


def overall(half: str) -> Iterator[list[Any]]:
    for retriever in ("graph", "hybrid"):
        answerable = [pair for pair in asked(half, retriever) if "facts" in pair[0]]
        others = [pair for pair in asked(half, retriever) if "facts" not in pair[0]]
        read = sum(holds_evidence(label, found.evidence) for label, found in answerable)
        yield [retriever, *verdicts(answerable), read, verdicts(others)[1]]


def by_kind() -> Iterator[list[Any]]:
    counts = Counter(label["kind"] for label in labels("report"))
    for kind in KINDS:
        answers = [pair for pair in asked("report", "graph") if pair[0]["kind"] == kind]
        yield [kind, counts[kind], *verdicts(answers)]


def table_questions(half: str, kind: str, count: int) -> Iterator[tuple[Label, list[str]]]:
    """TAT-QA's, each with its own table, in Markdown, and the paragraphs around that."""
    reports = json.loads(gzip.decompress((DATA / "fields/tatqa/dev.json.gz").read_bytes()))
    reports = reports[half == "tune" :: 2]
    pairs = [(r, q) for r in reports for q in r["questions"] if q["answer_type"] == kind]
    random.Random(0).shuffle(pairs)
    for report, question in pairs[:count]:
        header, *rows = (f"| {' | '.join(row)} |" for row in report["table"]["table"])
        table = "\n".join([header, "|---" * len(report["table"]["table"][0]) + "|", *rows])
        gold = question["answer"][0] if kind == "span" else str(question["answer"])
        label = {"question": question["question"], "facts": [[gold.strip("$%.() ") or gold]]}
        yield label, [table, *(paragraph["text"] for paragraph in report["paragraphs"])]


def tatqa() -> Iterator[list[Any]]:
    for kind, count in (("span", _TABLE_QUESTIONS), ("arithmetic", _TABLE_QUESTIONS // 4)):
        answers = [
            (label, graphqa.ask(label["question"], texts=texts, run=reader()))
            for label, texts in table_questions("report", kind, count)
        ]
        yield [kind, count, *verdicts(answers)]


def _plain(text: str) -> str:
    return " ".join(text.casefold().replace("’", "'").split())


if __name__ == "__main__":
    scores = ["Right", "Wrong", "Declined", "Median words"]
    header = ["Retriever", *scores, "Evidence read", "Unanswerable, answered"]
    title = "50 answerable and 10 unanswerable questions"
    print_tables(
        {
            "report": (title, header, partial(overall, "report")),
            "kinds": ("The answerable ones, by kind", ["Kind", "Questions", *scores], by_kind),
            "tune": (f"{title} that were tuned on", header, partial(overall, "tune")),
            "tatqa": ("TAT-QA's dev file", ["Kind", "Questions", *scores], tatqa),
        }
    )
