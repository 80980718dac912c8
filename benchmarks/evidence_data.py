"""The questions that the evidence network learns from, and those that are held out to tune it.

Each comes with the passages that the shipped retriever finds for it, in their chain's order. That
retriever has learned many of these questions, so it searches without vectors, and errs about as a
retriever does on new ones.
"""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import accumulate
from typing import NamedTuple

import torch

from benchmarks.common import DATA
from graphqa import Document, Example, read_examples
from graphqa.answering.retrievers import chain_to_read, open_retriever
from graphqa.corpus.source import Source
from graphqa.graphs.evidence import spans_of
from graphqa.text.names import title_name

# Each file, and how many of its questions are held out.
MULTI_HOP = {
    "musique": ("musique/sample.jsonl.gz", 60),
    "2wiki": ("2wiki/train.json.gz", 300),
    "hotpotqa": ("hotpotqa/train.json.gz", 120),
}
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+(?: [A-Z][a-z]+)*")
_MEASURES = ("cost", "length", "weight", "size", "score", "votes", "budget", "age", "port", "rank")
_DESCRIBING = {"Who": "the one who", "Where": "the place where", "What": "the", "Which": "the"}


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
        held[name] = [pool.chain(example) for example in shuffled(path)[:count]]
        # 2Wiki's many questions are much alike, and the others' few are varied.
        first, again = own[name], own[name]
        if name == "2wiki":
            first, again = _by_relations(own[name], 100), _by_relations(own[name], 25)
        train[name] = [pool.chain(example) for example in first]
        train[name] += [pool.chain(example, draw.randint(3, 5)) for example in again]
        untitled = Pool(again, titles=False)
        train[name] += [untitled.chain(example) for example in again[:150]]

    squad = [e for e in shuffled("squad/half-of-dev-v2.json.gz") if any(e.answers)]
    squad = [example.model_copy(update={"supporting": (0,)}) for example in squad]
    pool, (kept, others) = Pool(squad), _apart(squad, lambda e: e.documents[0].title, 3)
    held["squad"] = [pool.chain(example) for example in others[:60]]
    train["squad"] = [pool.chain(example) for example in kept[:800]]
    train["squad"] += [reading(e, e.documents, at % 2 == 0) for at, e in enumerate(kept[1300:2000])]
    train["composed"] = [*composed(kept[::-1], own["2wiki"], draw, 1300)]
    train["tables"] = [*tabulated(own["2wiki"], draw, 300)]

    kept, others = _apart(shuffled("narrativeqa", "train"), lambda e: e.documents[0].text, 30)
    _, kept = _apart(kept, lambda e: e.documents[0].text, 90)
    train["narrativeqa"], held["narrativeqa"] = kept[:500], others[:60]
    train["wikihop"] = [Pool([e]).chain(e, 5) for e in shuffled("wikihop/train.json")[80:180]]
    return train | drills(), held


def drills() -> dict[str, list[Example]]:
    """Questions that only a link, or a table's header, can settle. Retrieved chains have few."""
    path, held_out = MULTI_HOP["2wiki"]
    examples, draw = shuffled(path)[held_out:], random.Random(0)
    return {
        "decoyed": [*decoyed(examples, draw)],
        "priced": [*tabulated(examples, draw, 240, numbers=True)],
    }


def decoyed(examples: Sequence[Example], draw: random.Random) -> Iterator[Example]:
    """Questions of two hops, beside a passage that states the same relation of someone else."""
    by_relation = defaultdict(list)
    for example in examples:
        if len(example.supporting) == 2 and "comparison" not in example.question_type:
            by_relation[example.supporting_triples[-1][1]].append(example)
    for alike in by_relation.values():
        for example in alike if len(alike) > 3 else ():
            asked, own = {*example.question.lower().split()}, _abridged(example)
            rivals = [_abridged(other) for other in draw.sample(alike, 3) if other != example]
            rival = max(rivals, key=lambda pair: len(asked & {*" ".join(pair[1][1]).split()}))
            if own[1] == rival[1] or example.answers[0] in " ".join(rival[1][1]):
                continue
            rest = [own[1], rival[1], *rival[: draw.random() < 0.25]]
            chain = [own[0], *draw.sample(rest, len(rest))]
            if draw.random() < 0.25:
                draw.shuffle(chain)
            titled = draw.random() < 0.7
            yield Example(
                id=f"{example.id} decoyed",
                question=example.question,
                documents=[Document(title=t * titled, text=" ".join(s)) for t, s, _ in chain],
                answers=example.answers,
                supporting=[*map(chain.index, own)],
                supporting_facts=[(chain.index(doc), at) for doc in own for at in doc[2]],
                sentence_starts=[
                    [*accumulate((len(text) + 1 for text in texts[:-1]), initial=0)]
                    for _, texts, _ in chain
                ],
            )


def _abridged(example: Example) -> list[tuple[str, list[str], list[int]]]:
    """For each hop: its title, its first and its supporting sentences, and which those are."""
    hops = []
    for doc in dict.fromkeys([*(doc for doc, _ in example.supporting_facts), *example.supporting]):
        document, spans = example.documents[doc], spans_of(example, doc)
        facts = [at for own, at in example.supporting_facts if own == doc and at < len(spans)]
        kept = sorted({0, *facts})
        texts = [document.text[slice(*spans[at])] for at in kept]
        hops.append((document.title, texts, [*map(kept.index, facts)]))
    return hops


class _Hop(NamedTuple):
    """`phrase` describes the name `answer`, which the passage gives."""

    phrase: str
    answer: str
    passage: Document


def composed(
    singles: Sequence[Example], chains: Sequence[Example], draw: random.Random, count: int
) -> Iterator[Example]:
    """Questions of two and three hops, among passages that resemble their last.

    A name in a question gives way to the description of another question's answer, and that
    answer becomes the name in the other's passage.
    """
    pool, hops = Pool(singles), [[*_asked_hops(singles)], [*_stated_hops(chains)]]
    for example in [e for e in singles if _names(e.question, e.documents[0])][:count]:
        question, chain, part = example.question, [*example.documents], example.question
        for _ in range(draw.choice([1, 1, 2])):
            hop = draw.choice(draw.choice(hops))
            names = _names(part, chain[0])
            if names and hop.passage.title not in [document.title for document in chain]:
                name, part = max(names, key=len), hop.phrase
                question = question.replace(f"the {name}", name).replace(name, part, 1)
                text = hop.passage.text.replace(hop.answer, name)
                chain.insert(0, Document(title=hop.passage.title, text=text))
        others = [d for d in pool.chain(example, 4).documents if d not in chain][:2]
        others += [draw.choice(hops[1]).passage]
        documents = draw.sample(chain + others, len(chain + others))
        whole = Example(
            id=f"{example.id} composed",
            question=question,
            documents=documents,
            answers=example.answers,
            supporting=[*map(documents.index, chain)],
        )
        yield Pool([whole]).chain(whole, draw.choice([0, 3, 4]))


def _names(text: str, passage: Document) -> list[str]:
    return [name for name in _NAME.findall(text) if name in passage.content]


def _asked_hops(examples: Iterable[Example]) -> Iterator[_Hop]:
    """`Who built it?` describes `the one who built it`."""
    for example in examples:
        first, _, rest = example.question.rstrip("? ").partition(" ")
        answer = example.answers[0].removeprefix("the ")
        if first in _DESCRIBING and answer.istitle() and len(rest.split()) < 12:
            rest = re.sub(r"^(is|was) the name (?:of|for) the ", r"\1 the ", rest)
            phrase = re.sub(r"^.{,16}\b(?:is|was) the ", "the ", f"{_DESCRIBING[first]} {rest}")
            yield _Hop(re.sub(r"\b(?:did|does) ", "", phrase), answer, example.documents[0])


def _stated_hops(examples: Iterable[Example]) -> Iterator[_Hop]:
    """As many of each relation, if there are so many."""
    by_relation = defaultdict(list)
    for example in examples:
        for (head, *_), relation, (tail, *_) in example.supporting_triples:
            for passage in (example.documents[doc] for doc in example.supporting):
                is_name = tail.istitle() and not re.search(r"\d", tail)
                if is_name and title_name(passage.title) == head and tail in passage.text:
                    phrases = f"the {relation} of {head}", f"{head}'s {relation}"
                    by_relation[relation] += [_Hop(phrase, tail, passage) for phrase in phrases]
    return (hop for hops in by_relation.values() for hop in hops[:120])


def tabulated(
    examples: Sequence[Example], draw: random.Random, count: int, numbers: bool = False
) -> Iterator[Example]:
    """Questions to tables and lists of 2Wiki's triples. With `numbers`, to Markdown tables."""
    facts = defaultdict(dict)
    for example in examples:
        for heads, relation, tails in example.supporting_triples:
            facts[relation][heads[0]] = tails[0]
    relations = sorted(relation for relation, own in facts.items() if len(set(own.values())) > 15)
    for number in range(count):
        columns, size = draw.sample(relations, draw.randint(1, 4)), draw.randint(3, 9)
        names = draw.sample(sorted(facts[columns[0]]), size)
        values = [draw.sample(sorted(set(facts[column].values())), size) for column in columns]
        for measure in draw.sample(_MEASURES, draw.randint(1, 2)) if numbers else ():
            columns.insert(at := draw.randint(0, len(columns)), measure)
            values.insert(at, [*map(str, draw.sample(range(1, 10 ** draw.randint(2, 4)), size))])
        rows = list(zip(names, *values, strict=True))
        if numbers:
            table = [("Name", *map(str.capitalize, columns)), *rows[:4]]
            rows, lines = rows[:4], [f"| {' | '.join(row)} |" for row in table]
            lines[1:1] = ["|---" * len(table[0]) + "|"] * (number % 2)
        elif number % 2:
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


def _by_relations(examples: Iterable[Example], most: int) -> list[Example]:
    """At most so many that begin and end with the same relations. Comparisons count as one."""
    counts, kept = Counter(), []
    for example in examples:
        (_, first, _), *_, (_, last, _) = example.supporting_triples
        kind = example.question_type if "comparison" in example.question_type else (first, last)
        counts[kind] += 1
        kept += [example] * (counts[kind] <= most)
    return kept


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
