"""The questions that the evidence network learns from, and those that are held out to tune it.

Each comes with the passages that the shipped retriever finds for it, in their chain's order. That
retriever has learned many of these questions, so it searches without vectors, and errs about as a
retriever does on new ones.
"""

import random
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

import torch

from benchmarks.common import DATA
from graphqa import Document, Example, read_examples
from graphqa.answering.retrievers import chain_to_read, open_retriever
from graphqa.corpus.source import Source
from graphqa.text.names import title_name

# Each file, and how many of its questions are held out.
MULTI_HOP = {
    "musique": ("musique/sample.jsonl.gz", 60),
    "2wiki": ("2wiki/train.json.gz", 300),
    "hotpotqa": ("hotpotqa/train.json.gz", 120),
}
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+(?: [A-Z][a-z]+)*")
_NOUNS = ("place", "one", "country", "person", "city", "group", "organization", "region")


@cache
def shuffled(path: str, split: str | None = None) -> list[Example]:
    """So a smaller sample is the beginning of a larger one."""
    examples = list(read_examples(DATA / path, split=split))
    random.Random(0).shuffle(examples)
    return examples


def reading(example: Example, documents: Sequence[Document], titles: bool = True) -> Example:
    """The example with other documents, and with its labels where those are among its own."""
    before = [example.documents.index(d) if d in example.documents else -1 for d in documents]
    now = {old: new for new, old in enumerate(before)}
    starts = [_sentence_starts().get(document) for document in documents]
    changes = {
        "documents": tuple(d if titles else Document(text=d.text) for d in documents),
        "supporting": tuple(now[doc] for doc in example.supporting if doc in now),
        "supporting_facts": tuple((now[d], n) for d, n in example.supporting_facts if d in now),
        "sentence_starts": tuple(starts) if all(starts) else (),
        "document_numbers": (),
    }
    if not all(starts):
        changes["supporting_facts"] = ()
    return example.model_copy(update=changes)


class Pool:
    """The documents of some questions as one corpus."""

    def __init__(self, examples: Iterable[Example], titles: bool = True) -> None:
        self.documents = list(dict.fromkeys(d for e in examples for d in e.documents))
        shown = self.documents if titles else [Document(text=d.text) for d in self.documents]
        self.titles, self.source = titles, Source.of_documents(shown, embed=False)

    def chain(self, example: Example, count: int = 0) -> Example:
        """With the passages that would be read, or else with the first `count`."""
        retriever = open_retriever("graph", torch.device("cpu"))
        hits = retriever.search(self.source, example.without_gold(), count or 5)
        found = [self.documents[hit.number] for hit in (hits if count else chain_to_read(hits))]
        return reading(example, found, self.titles)


def questions() -> tuple[dict[str, list[Example]], dict[str, list[Example]]]:
    """Those to train on and those that are held out, by kind."""
    train: dict[str, list[Example]] = {}
    held, draw, own = {}, random.Random(0), {}
    for name, (path, count) in MULTI_HOP.items():
        pool, own[name] = Pool(shuffled(path)), shuffled(path)[count:]
        held[name] = [pool.chain(example) for example in shuffled(path)[:count][:150]]
        # 2Wiki's many questions are much alike, and the others' few are varied.
        some = own[name][:200] if name == "2wiki" else own[name]
        train[name] = [pool.chain(example) for example in own[name][:600]]
        train[name] += [pool.chain(example, draw.randint(3, 5)) for example in some]
        untitled = Pool(some, titles=False)
        train[name] += [untitled.chain(example) for example in some[:150]]

    squad = [e for e in shuffled("squad/half-of-dev-v2.json.gz") if any(e.answers)]
    squad = [example.model_copy(update={"supporting": (0,)}) for example in squad]
    pool, (kept, others) = Pool(squad), _apart(squad, lambda e: e.documents[0].title, 3)
    held["squad"] = [pool.chain(example) for example in others[:60]]
    train["squad"] = [pool.chain(example) for example in kept[:800]]
    train["squad"] += [reading(e, e.documents, at % 2 == 0) for at, e in enumerate(kept[1300:2000])]
    wikipedia = [d for e in own["hotpotqa"] + own["2wiki"] for d in e.documents]
    train["composed"] = [*composed(kept, list(dict.fromkeys(wikipedia)), draw)][:500]
    train["tables"] = [*tabulated(own["2wiki"], draw, 300)]

    kept, others = _apart(shuffled("narrativeqa", "train"), lambda e: e.documents[0].text, 30)
    _, kept = _apart(kept, lambda e: e.documents[0].text, 90)
    train["narrativeqa"], held["narrativeqa"] = kept[:500], others[:60]
    train["wikihop"] = [Pool([e]).chain(e, 5) for e in shuffled("wikihop/train.json")[80:180]]
    return train, held


def composed(
    examples: Sequence[Example], documents: Sequence[Document], draw: random.Random
) -> Iterator[Example]:
    """Questions of two hops: a name gives way to the words before it in some other passage."""
    naming = defaultdict(list)
    for document in documents:
        for name in _NAME.finditer(document.text[:400]):
            naming[name[0]].append((document, document.text[: name.start()].split()[-3:]))
    for example in examples:
        [passage] = example.documents
        names = [n for n in _NAME.findall(example.question) if n in passage.text and naming[n]]
        if not names:
            continue
        name = max(names, key=len)
        (first, words), (other, _) = draw.choices(naming[name], k=2)
        told = f"the {draw.choice(_NOUNS)} {title_name(first.title)} {' '.join(words)}"
        chain = [first, passage]
        if other != first and draw.random() < 0.5:
            chain.insert(draw.randrange(1, 3), other)
        if draw.random() < 0.2:
            draw.shuffle(chain)
        yield Example(
            id=f"{example.id} composed",
            question=example.question.replace(name, told).replace("the the ", "the "),
            documents=tuple(chain),
            answers=example.answers,
            supporting=(chain.index(first), chain.index(passage)),
        )


def tabulated(examples: Sequence[Example], draw: random.Random, count: int) -> Iterator[Example]:
    """Questions to tables and lists, which are made of 2Wiki's triples."""
    facts = defaultdict(dict)
    for example in examples:
        for heads, relation, tails in example.supporting_triples:
            facts[relation][heads[0]] = tails[0]
    relations = sorted(relation for relation, own in facts.items() if len(set(own.values())) > 15)
    for number in range(count):
        columns, size = draw.sample(relations, draw.randint(1, 4)), draw.randint(3, 9)
        names = draw.sample(sorted(facts[columns[0]]), size)
        values = [draw.sample(sorted(set(facts[column].values())), size) for column in columns]
        rows = list(zip(names, *values, strict=True))
        if number % 2:
            table = [("Name", *map(str.capitalize, columns)), *rows]
            lines = [" | ".join(row) for row in table]
        else:
            cells = [", ".join(map("{}: {}".format, columns, row[1:])) for row in rows]
            lines = [f"- {name}, {own}" for name, own in zip(names, cells, strict=True)]
        row, column = draw.choice(rows), draw.randrange(len(columns))
        wording, answer = draw.choice(
            [
                ("What is the {0} of {1}?", row[column + 1]),
                ("{1} {0}", row[column + 1]),
                ("Which has {2} as {0}?", row[0]),
            ]
        )
        yield Example(
            id=f"table {number}",
            question=wording.format(columns[column], row[0], row[column + 1]),
            documents=(Document(text="\n".join(lines)),),
            answers=(answer,),
            supporting=(0,),
        )


def _apart(examples: Sequence[Example], key, count: int) -> tuple[list[Example], list[Example]]:
    """Those of all articles or stories but `count`, and the rest."""
    held = set(random.Random(0).sample(sorted(set(map(key, examples))), count))
    return [e for e in examples if key(e) not in held], [e for e in examples if key(e) in held]


@cache
def _sentence_starts() -> dict[Document, tuple[int, ...]]:
    return {
        document: starts
        for path, _ in MULTI_HOP.values()
        for example in shuffled(path)
        for document, starts in zip(example.documents, example.sentence_starts, strict=False)
    }
