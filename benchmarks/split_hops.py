"""Text with triples: 2Wiki's two-hop questions, with one hop only in each kind of source.

`python -m benchmarks.split_hops [finding] [answers] [speed]`. The paragraph of one hop is taken out
of the corpus, and its triple put into a graph, among the triples of other questions and MetaQA's.
"""

import gzip
import json
import random
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import graphqa
from benchmarks.common import DATA, WORK, built, fitted, kept, print_tables, race, written
from benchmarks.metaqa import train
from graphqa.example import canonical
from graphqa.metrics.scoring import score_predictions

SIZES = {"train": 500, "dev": 200}
ANSWERED = 100  # the first so many of dev are also read
Triple = tuple[str, str, str]
Rows = Iterator[list[str]]


class Split(NamedTuple):
    questions: Path
    paragraphs: Path
    triples: list[Triple]
    corpus: Path
    knowledge: Path


@cache
def split(name: str) -> Split:
    records = json.loads(gzip.decompress((DATA / f"2wiki/{name}.json.gz").read_bytes()))
    draw, questions = random.Random(0), list[dict[str, Any]]()
    in_text: dict[Any, bool] = {}  # of titles and of triples, so that no two questions disagree
    texts: dict[str, str] = {}
    for record in draw.sample(records, len(records)):
        titles = [*dict.fromkeys(title for title, _ in record["supporting_facts"])]
        hops = [*map(tuple, record["evidences"])]
        if "comparison" in record["type"] or (len(titles), len(hops)) != (2, 2):
            continue
        stays = len(questions) % 2
        wanted = {key: hop == stays for hop in (0, 1) for key in (titles[hop], hops[hop])}
        if len(questions) == SIZES[name] or any(in_text.get(k, v) != v for k, v in wanted.items()):
            continue
        in_text |= wanted
        texts = {title: " ".join(sentences) for title, sentences in record["context"]} | texts
        passage = {"title": titles[stays], "text": texts[titles[stays]]}
        questions.append(
            {"id": record["_id"], "question": record["question"], "answer": record["answer"]}
            | {"relevant_passages": [passage], "supporting_triples": [hops[1 - stays]]}
            | {"question_type": ("text first", "triple first")[stays]}
        )
    films = gzip.decompress((DATA / "metaqa/kb.txt.gz").read_bytes()).decode().splitlines()
    every = {tuple(t) for r in records for t in r["evidences"]} | {(*f.split("|"),) for f in films}
    textual = {_ends(key) for key, stays in in_text.items() if stays and isinstance(key, tuple)}
    triples = sorted(t for t in every if _ends(t) not in textual or in_text.get(t) is False)
    folder = WORK / f"split-hops-{name}"
    paragraphs = [{"title": t, "text": text} for t, text in texts.items() if in_text.get(t, True)]
    file = _jsonl(folder / "paragraphs.jsonl", paragraphs)
    if not (folder / "corpus").exists():
        graphqa.index_documents(file, folder / "corpus")
    asked = _jsonl(folder / "questions.jsonl", questions)
    return Split(asked, file, triples, folder / "corpus", _indexed(folder, triples))


def _ends(triple: Triple) -> frozenset[str]:
    return frozenset(map(canonical, triple[::2]))


def _jsonl(path: Path, records: list[dict[str, Any]]) -> Path:
    return written(path, "".join(json.dumps(record) + "\n" for record in records))


def _indexed(folder: Path, triples: list[Triple]) -> Path:
    file = written(folder / f"{len(triples)}.tsv", "".join("\t".join(t) + "\n" for t in triples))
    if not (index := kept("split-hops-triples", file)).exists():
        graphqa.index_triples(file, index, columns="head,relation,tail")
    return index


@cache
def retriever() -> Path:
    own = split("train")
    sources = {"corpus": own.corpus, "knowledge": own.knowledge}
    store = built("split-hops-store", own.questions, recipe="retriever", **sources)
    return fitted("split-hops-run", store, init="graph", settings={"epochs": 3})


@cache
def written_out() -> Path:
    """The paragraphs, and each head's triples as one more passage, all embedded."""
    dev, sentences = split("dev"), defaultdict(list)
    for head, relation, tail in dev.triples:
        sentences[head].append(f"{head} {relation.replace('_', ' ')} {tail}.")
    passages = [{"title": head, "text": " ".join(own)} for head, own in sentences.items()]
    corpus = dev.corpus.with_name("written-out")
    if not corpus.exists():
        files = [dev.paragraphs, _jsonl(corpus.with_suffix(".jsonl"), passages)]
        graphqa.index_documents(files, corpus)
    return corpus


def rivals() -> Iterator[tuple[str, dict[str, Any]]]:
    dev = split("dev")
    both = {"corpus": dev.corpus, "knowledge": dev.knowledge}
    yield "both, the shipped retriever", both
    yield "both, after fit", both | {"retriever": retriever()}
    yield "both, hybrid", both | {"retriever": "hybrid"}
    yield "triples written out as passages", {"corpus": written_out()}
    yield "text alone", {"corpus": dev.corpus}


def both_hops_found(name: str, **arguments: Any) -> list[str]:
    """The share of questions with the paragraph and the triple among the first 2, and first 5."""
    own, found = split(name), []
    results = graphqa.search(arguments.pop("corpus"), own.questions, **arguments)
    for example, (_, hits) in zip(graphqa.read_examples(own.questions), results, strict=True):
        [((head,), relation, (tail,))], [passage] = example.supporting_triples, example.relevant
        line = canonical(f"{head} {relation} {tail}")
        is_text = [hit.title == passage.title and hit.text[:30] in passage.text for hit in hits]
        is_triple = [line in canonical(hit.text) for hit in hits]
        found.append([any(is_text[:k]) and any(is_triple[:k]) for k in (2, 5)])
    return [f"{share:.1f}" for share in 100 * np.mean(found, 0)]


def finding() -> Rows:
    for label, arguments in rivals():
        yield [label, *both_hops_found("dev", **arguments)]


def answers() -> Rows:
    dev, reader = split("dev"), graphqa.Run.load("pretrained")
    lines = dev.questions.read_text().splitlines(keepends=True)[:ANSWERED]
    asked = written(dev.questions.with_name("answered.jsonl"), "".join(lines))

    def row(label: str, predictions: list[graphqa.Prediction]) -> list[str]:
        scores = score_predictions(predictions, [*graphqa.read_examples(asked)], meteor=False)
        kinds = [scores, *scores["by_type"].values()]
        declined = 100 * np.mean([bool(prediction.declined) for prediction in predictions])
        return [label, *(f"{own['f1']:.1f}" for own in kinds), f"{declined:.1f}"]

    for label, arguments in rivals():
        if "hybrid" not in label:
            yield row(label, graphqa.predict(reader, asked, **arguments))
    bare = [example.with_documents(()) for example in graphqa.read_examples(asked)]
    untrained = graphqa.Run.load(train(bare, dev.knowledge, learned=False))
    yield row("triples alone", untrained.predict(bare))


def speed() -> Rows:
    """In the last graph, the triple that each question needs belongs to a hub."""
    dev = split("dev")
    examples = [*graphqa.read_examples(dev.questions)][:40]
    more = range(1_000_000 - len(dev.triples))
    million = dev.triples + [
        (f"Item {n // 5}", f"r{n % 5}", f"Item {n * 7 % 99_991}") for n in more
    ]
    hubs = cycle(e.supporting_triples[0][0][0] for e in examples[:5])
    hubbed = dev.triples + [(f"Item {n // 5}", "fan of", next(hubs)) for n in range(500_000)]
    graphs = {"no triples": None, f"{len(dev.triples):,} triples": dev.knowledge}
    graphs["a million triples"] = _indexed(dev.corpus.parent, million)
    corpora = {label: graphqa.Corpus(dev.corpus, knowledge=own) for label, own in graphs.items()}
    at_hubs = graphqa.Corpus(dev.corpus, knowledge=_indexed(dev.corpus.parent, hubbed))
    for asked, own in [
        (examples, corpora),
        (examples[:5] * 8, {"no triples": corpora["no triples"], "a hub of 100,000": at_hubs}),
    ]:
        seconds = race({label: partial(_search, corpus, asked) for label, corpus in own.items()})
        plain = seconds.pop("no triples")
        yield from ([label, f"{time / plain:.2f}"] for label, time in seconds.items())


def _search(corpus: graphqa.Corpus, examples: list[graphqa.Example]) -> None:
    for example in examples:
        corpus.search(example.question)


if __name__ == "__main__":
    title = "2Wiki's dev with one hop in triples"
    print_tables(
        {
            "finding": (title, ["sources", "both hops in the first 2", "in the first 5"], finding),
            "answers": (
                title,
                ["sources", "F1", "text first", "triple first", "declined"],
                answers,
            ),
            "speed": ("A search, as a multiple of one without triples", ["graph", "time"], speed),
        }
    )
