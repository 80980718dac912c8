"""Trains the retriever that ships: `python -m benchmarks.train_retriever`.

It sees the training files only, in the shapes in which users' passages come: with titles and
without, pooled and a handful, whole and cut in two, with vectors and without.
"""

import json
import random
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from safetensors.numpy import save_file
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize
from torch_geometric.data import Data

import graphqa
from benchmarks.common import DATA
from benchmarks.generated_chains import Chains
from graphqa import Document, Example
from graphqa.corpus import synonyms
from graphqa.corpus.embedder import DEFAULT_ENCODER, load_embedder
from graphqa.corpus.index import CorpusIndex, CorpusSettings, Rows
from graphqa.corpus.indexing import Files, index_in_memory
from graphqa.corpus.query import Query
from graphqa.corpus.terms import FLAG_BITS, encode, is_term
from graphqa.documents.files import split_text
from graphqa.documents.passage import Passage
from graphqa.graphs.passages import PassageGraphSettings, question_graph
from graphqa.storage.formats import WEIGHTS
from graphqa.training.retrievers import SHIPPED

# 2Wiki's questions are much alike, so a part of them is enough.
SETS = {
    "musique": ("musique/sample.jsonl.gz", None),
    "2wiki": ("2wiki/train.json.gz", 800),
    "hotpotqa": ("hotpotqa/train.json.gz", None),
}
GENERATED = 2400


@cache
def labelled(name: str) -> list[Example]:
    file, count = SETS[name]
    return list(graphqa.read_examples(DATA / file))[:count]


def index_of(passages: Sequence[Passage]) -> CorpusIndex:
    files = Files()
    files.add("", passages)
    return index_in_memory(files, CorpusSettings())


class Pool:
    """The paragraphs of some training sets as one corpus, with titles and without."""

    def __init__(self, sets: Collection[str]) -> None:
        self.examples = [example for name in sets for example in labelled(name)]
        self.documents = list(dict.fromkeys(d for e in self.examples for d in e.documents))
        self.number = {document: at for at, document in enumerate(self.documents)}
        self.titled = index_of(
            [Passage(d.text, d.title, document=n) for d, n in self.number.items()]
        )
        self.untitled = index_of([Passage(d.text, document=n) for d, n in self.number.items()])

    def gold(self, example: Example) -> set[int]:
        return {self.number[example.documents[at]] for at in example.supporting}

    def generated(self, count: int, seed: int = 0) -> list[Example]:
        return list(Chains(self.titled, [e.question for e in self.examples], seed).examples(count))


def graph_of(index: CorpusIndex, example: Example, gold: Collection[int], kind: str) -> Data:
    graph = question_graph(Query(index, example.question), PassageGraphSettings().passages)
    graph.y = torch.tensor([float(number in gold) for number in graph.passage.tolist()])
    graph.num_gold, graph.kind = len(gold), kind
    # `fit` keeps questions about the same documents together, and needs no more of them.
    bare = {"documents": (Document(text=example.question),), "supporting": (0,)}
    graph.example = Example(id=example.id, question=example.question, format=example.format, **bare)
    return graph


def pooled(pool: Pool, examples: Iterable[Example], titles: bool) -> Iterator[Data]:
    for example in examples:
        index, kind = (pool.titled, "titled") if titles else (pool.untitled, "untitled")
        yield graph_of(index, example, pool.gold(example), kind)


def handfuls(pool: Pool, examples: Iterable[Example], draw: random.Random) -> Iterator[Data]:
    """Corpora of 2 to 20 passages, in which a word's rarity says little."""
    for example in examples:
        gold, whole = pool.gold(example), draw.choice([pool.titled, pool.titled, pool.untitled])
        others = [pool.number[own] for own in example.documents if pool.number[own] not in gold]
        numbers = sorted({*gold, *others[: draw.choice([0, 1, 3, 20, 20, 20])]})
        rows = Rows.joined(whole.rows(number, number + 1) for number in numbers)
        index = CorpusIndex.assemble(
            rows, whole.codes[numbers], whole.settings, whole.encoder_fingerprint
        )
        yield graph_of(index, example, {numbers.index(number) for number in gold}, "handful")


def without_vectors(pool: Pool, examples: Iterable[Example]) -> Iterator[Data]:
    rows, settings = pool.titled.rows(0, len(pool.titled)), CorpusSettings(encoder="none")
    index = CorpusIndex.assemble(rows, pool.titled.codes[:, :0].copy(), settings, "")
    return (graph_of(index, example, pool.gold(example), "no vectors") for example in examples)


def halved(examples: Sequence[Example], draw: random.Random) -> Iterator[Data]:
    """Each paragraph as a document of two passages. Those with a supporting sentence are gold."""
    passages: list[Passage] = []
    golds: list[set[int]] = []
    seen: dict[Document, tuple[int, int]] = {}
    for example in examples:
        golds.append(set())
        for at, document in enumerate(example.documents):
            starts = example.sentence_starts[at]
            if document not in seen and (at in example.supporting or at < 2):
                middle = draw.randrange(1, len(starts)) if len(starts) > 1 else 1
                seen[document] = len(passages), middle
                cut = (*starts, len(document.text))[middle]
                title = document.title if draw.random() < 0.7 else ""
                parts = filter(None, [document.text[:cut].strip(), document.text[cut:].strip()])
                passages += [Passage(part, title, document=len(seen)) for part in parts]
            for sentence in (sentence for doc, sentence in example.supporting_facts if doc == at):
                first, middle = seen[document]
                golds[-1].add(first + (middle <= sentence < len(starts)))
    index = index_of(passages)
    return (graph_of(index, e, gold, "halved") for e, gold in zip(examples, golds, strict=True))


def stories(count: int, draw: random.Random) -> Iterator[Data]:
    """Questions of one hop: for a whole summary, and for the one part that holds the answer."""
    examples = list(graphqa.read_examples(DATA / "narrativeqa", split="train"))
    texts = {text: at for at, text in enumerate({e.documents[0].text: 0 for e in examples})}
    wholes = index_of([Passage(text, document=at) for text, at in texts.items()])
    parts = [Passage(p.text, document=at) for text, at in texts.items() for p in split_text(text)]
    in_parts = index_of(parts)
    for turn, example in enumerate(draw.sample(examples, 2 * count)):
        story, answer = texts[example.documents[0].text], example.answers[0].lower().strip(" .")
        own = [at for at, p in enumerate(parts) if p.document == story and answer in p.text.lower()]
        if len(own) == 1:
            yield graph_of(in_parts, example, own, "story parts")
        elif turn % 3:
            yield graph_of(wholes, example, {story}, "stories")


def training_graphs(sets: Collection[str] = tuple(SETS)) -> list[Data]:
    pool, draw = Pool(sets), random.Random(0)
    examples, generated = pool.examples, pool.generated(GENERATED)
    with_facts = [example for example in examples if example.supporting_facts]
    # MuSiQue's few questions are the most varied, and 2Wiki's the least.
    times = {"musique": 3, "hotpotqa": 1, "2wiki": 0.5}
    real = [e for at, e in enumerate(examples) for _ in range(int(times[e.format] + at % 2 / 2))]
    return [
        *pooled(pool, real + generated[: GENERATED * 2 // 3], titles=True),
        *pooled(pool, real + generated[GENERATED * 2 // 3 :], titles=False),
        *handfuls(pool, draw.sample(examples, 400) + generated[:150], draw),
        *without_vectors(pool, draw.sample(examples, 150)),
        *halved(draw.sample(with_facts, 350), draw),
        *stories(600, draw),
    ]


def train(graphs: Sequence[Data], out: Path, seed: int = 0, **settings: Any) -> graphqa.Run:
    useful = [graph for graph in graphs if graph.y.any()]
    settings = {"holdout": 0, "epochs": 4, "halve_every": 1, "dropout": 0.1} | settings
    return graphqa.fit(useful, out, recipe="retriever", settings=settings, seed=seed)


def write_synonyms(count: int = 12_000, channels: int = 96) -> None:
    """The commonest stems of the training files, each as the encoder reads its commonest form."""
    examples = [example for name in SETS for example in labelled(name)]
    texts = [*dict.fromkeys(d.text for e in examples for d in e.documents)]
    forms: dict[int, Counter[str]] = defaultdict(Counter)
    for text in texts + 2 * [example.question for example in examples]:
        for word in dict.fromkeys(re.findall(r"[^\W\d_]{2,}", text.lower())):
            if is_term(code := encode(word)[0]):
                forms[code >> FLAG_BITS][word] += 1
    terms = sorted(sorted(forms, key=lambda term: -forms[term].total())[:count])
    embed = load_embedder(DEFAULT_ENCODER).embed
    vectors = np.stack([embed(forms[term].most_common(1)[0][0]).vector for term in terms])
    vectors = normalize(PCA(channels, svd_solver="full").fit_transform(vectors))
    codes = (vectors * synonyms.LENGTH).round().clip(-127, 127).astype(np.int8, order="C")
    save_file({"terms": np.array(terms), "vectors": codes}, synonyms.TABLE)


def ship(run: Path) -> None:
    SHIPPED.mkdir(exist_ok=True)
    shutil.copy(run / WEIGHTS, SHIPPED)
    (SHIPPED / "run.json").write_text(json.dumps(json.loads((run / "run.json").read_text())) + "\n")


if __name__ == "__main__":
    write_synonyms()
    with TemporaryDirectory() as folder:
        train(training_graphs(), Path(folder) / "run")
        ship(Path(folder) / "run")
