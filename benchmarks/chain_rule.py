"""How well passages are selected among an example's own documents: the rule, and the retriever."""

import numpy as np

from benchmarks.common import DATA, print_tables
from graphqa import read_examples
from graphqa.corpus.rule import IndexedDocuments, follow_chains
from graphqa.corpus.search import chain_to_read
from graphqa.models.reader.selection import worth_reading
from graphqa.text.names import find_names
from graphqa.text.tokens import tokenize
from graphqa.training.retrievers import open_retriever

SETS = ("hotpotqa", "2wiki")
TRAINING_QUESTIONS, DEV_EVERY, STEPS = 600, 4, 5


def by_rule(example):
    question = tokenize(example.question)
    documents = [tokenize(document.content) for document in example.documents]
    names = find_names([question, *documents], "capitals")
    titles = [document.title for document in example.documents]
    chain = follow_chains(IndexedDocuments(documents, titles, names), question, STEPS)
    return worth_reading(chain.order, chain.odds, chain.parent)


def by_retriever(example):
    hits = open_retriever().among(example.documents, example.question, STEPS)
    return [hit.number for hit in chain_to_read(hits)]


def quality(select, examples):
    rows = []
    for example in examples:
        read, supporting = select(example.without_gold()), set(example.supporting)
        found = len(supporting.intersection(read))
        rows.append([100 * found / len(supporting), 100 * found / len(read), len(read)])
    return len(examples), *(f"{mean:.1f}" for mean in np.mean(rows, axis=0))


def tuning_rows():
    for name in SETS:
        examples = list(read_examples(DATA / name / "train.json.gz"))[:TRAINING_QUESTIONS]
        yield name, *quality(by_rule, examples)


def dev_rows():
    for name in SETS:
        examples = list(read_examples(DATA / name / "dev.json.gz"))[::DEV_EVERY]
        yield name, "rule", *quality(by_rule, examples)
        yield name, "retriever", *quality(by_retriever, examples)


COLUMNS = ["questions", "recall", "precision", "passages"]
TABLES = {
    "tuning": ("The rule, on what its weights are tuned by", ["set", *COLUMNS], tuning_rows),
    "dev": (f"One dev question in {DEV_EVERY}", ["set", "selection", *COLUMNS], dev_rows),
}

if __name__ == "__main__":
    print_tables(TABLES)
