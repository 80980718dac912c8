"""The training questions of the retriever that ships, as stores that the public calls build.

They come in the shapes in which users' passages do: with titles and without, pooled and a handful,
whole and cut in parts, with vectors and without. A share of them is retyped as people type.
"""

import json
import random
import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

import numpy as np

import graphqa
from benchmarks.common import DATA, WORK, built, indexed, written
from benchmarks.fields import json_lines, page, question_sets
from benchmarks.generated_chains import Chains
from graphqa import Document, Example
from graphqa.corpus.index import CorpusIndex
from graphqa.text.sentences import sentences
from graphqa.text.tokens import stop_words

# Each file, how many of its questions are taken, and how often. MuSiQue's few are the most varied,
# and 2Wiki's the least.
WIKIPEDIA = [
    ("musique/sample.jsonl.gz", None, 3),
    ("2wiki/train.json.gz", 800, 0.5),
    ("hotpotqa/train.json.gz", None, 1),
]
# How many questions of each field are taken. News has few, so each is asked several times.
FIELDS = {"news": 860, "regulation": 1800, "science": 800}
_GENERATED, _ECHOES = 2400, {"untitled": 1000, "titled": 400}
_FOLDER = WORK / "retriever"


def typed(question: str, draw: random.Random) -> str:
    """The question in lower case, and perhaps terse or with a slip of the finger."""
    words = re.findall(r"\w[\w'.-]*\w|\w", question.lower())
    if draw.random() < 0.5:
        words = [word for word in words if word not in stop_words()] or words
    if (long := [at for at, word in enumerate(words) if len(word) > 5]) and draw.random() < 0.4:
        word = words[at := draw.choice(long)]
        slip = draw.randrange(1, len(word) - 1)
        swapped = word[:slip] + word[slip + 1] + word[slip] + word[slip + 2 :]
        words[at] = draw.choice([swapped, word[:slip] + word[slip + 1 :]])
    return " ".join(words)


def store(
    name: str, examples: Sequence[Example], corpus: Path | None, retyped: float = 0.2
) -> Path:
    """Without a corpus, each question searches its own documents."""
    draw, records = random.Random(name), []
    for number, example in enumerate(examples):
        question = typed(example.question, draw) if draw.random() < retyped else example.question
        documents = [document.model_dump() for document in example.documents]
        gold = {"documents": documents, "supporting": example.supporting}
        if corpus:
            gold = {"relevant_passages": [documents[at] for at in example.supporting]}
        records.append({"id": f"{example.id}#{number}", "question": question, **gold})
    file = written(_FOLDER / f"{name}.jsonl", json_lines(records))
    place = {"corpus": corpus} if corpus else {"settings": {"pool": "own"}}
    return built(f"retriever-{name}", file, recipe="retriever", **place)


def field_examples(field: str) -> tuple[list[Example], list[Example]]:
    """Its training questions: those to train on, and a part that settings are chosen on."""
    [found] = question_sets(field, "train")
    examples = found.examples()
    random.Random(0).shuffle(examples)
    held = {"news": 70, "regulation": 500, "science": 250}[field]
    return examples[held:], examples[:held]


def field_corpus(name: str, field: str, split: str = "train") -> Path:
    [found] = [each for each in question_sets(field, split) if each.name == name]
    return indexed(f"field-{name}", found.collection)


def field_store(field: str, held_out: bool = False) -> Path:
    """The questions to train on, or those that are held out, as many times over as those."""
    train, held = field_examples(field)
    times = max(FIELDS[field] // (len(train) + len(held)), 1)
    examples = held if held_out else train[: FIELDS[field]]
    name = field + "-held" * held_out
    return store(name, examples * times, field_corpus(field, field), 0.2 if times == 1 else 0.4)


@cache
def wikipedia() -> list[tuple[Example, float]]:
    return [
        (example, times)
        for file, count, times in WIKIPEDIA
        for example in list(graphqa.read_examples(DATA / file))[:count]
    ]


def wikipedia_corpora() -> dict[str, Path]:
    documents = list({document: None for e, _ in wikipedia() for document in e.documents})
    random.Random(0).shuffle(documents)  # a question's paragraphs must not be neighbours
    titled = written(_FOLDER / "titled.json", json.dumps([d.model_dump() for d in documents]))
    bare = written(_FOLDER / "untitled.json", json.dumps([{"text": d.text} for d in documents]))
    return {
        "titled": indexed("wikipedia", titled),
        "untitled": indexed("wikipedia-untitled", bare),
        "no-vectors": indexed("wikipedia-no-vectors", titled, encoder="none"),
    }


def wikipedia_stores() -> list[Path]:
    corpora, draw = wikipedia_corpora(), random.Random(0)
    examples = [example for example, _ in wikipedia()]
    real = [e for at, (e, times) in enumerate(wikipedia()) for _ in range(int(times + at % 2 / 2))]
    chains = Chains(CorpusIndex.load(corpora["titled"]), [e.question for e in examples], seed=0)
    generated, most = list(chains.examples(_GENERATED)), _GENERATED * 2 // 3
    few = [_handful(example, draw) for example in draw.sample(examples, 400) + generated[:150]]
    return [
        store("titled", real + generated[:most], corpora["titled"], 0.12),
        store("untitled", real + generated[most:], corpora["untitled"]),
        store("no-vectors", draw.sample(examples, 150), corpora["no-vectors"]),
        store("handfuls", few, None),
    ]


def echo_stores() -> list[Path]:
    """Without these, the network takes any long question for a chain, and passes over the second
    likeliest passage for one that the first leads to."""
    corpora = wikipedia_corpora()
    return [
        store(f"echoes-{name}", _echoes(CorpusIndex.load(corpora[name]), count), corpora[name], 0.1)
        for name, count in _ECHOES.items()
    ]


def parted_corpora() -> dict[str, tuple[Path, list[Example]]]:
    """Documents of several passages, whose gold is a sentence."""
    draw = random.Random(0)
    chosen = draw.sample([example for example, _ in wikipedia() if example.supporting_facts], 350)
    stories = draw.sample(list(graphqa.read_examples(DATA / "narrativeqa", split="train")), 2400)
    stories = [example for example in stories if len(example.documents[0].text) < 3500]
    squad = [
        e for e in graphqa.read_examples(DATA / "squad/half-of-dev-v2.json.gz") if e.answerable
    ]
    chains = [
        _asking(example, [_fact(example, *fact) for fact in example.supporting_facts])
        for example in chosen
    ]
    paragraphs = [document for example in chosen for document in _likely(example)]
    return {
        "paragraphs": (_files("paragraphs", paragraphs, 300), chains),
        "stories": (_files("stories", (e.documents[0] for e in stories), 1000), _one_hop(stories)),
        "articles": (_files("articles", _articles(squad), 1000), _one_hop(draw.sample(squad, 900))),
    }


def general_stores() -> list[Path]:
    parted = [
        store(name, examples, corpus) for name, (corpus, examples) in parted_corpora().items()
    ]
    return wikipedia_stores() + parted


def _echoes(index: CorpusIndex, count: int) -> list[Example]:
    """Long questions of one hop: phrases of a passage, among those of the passages like it."""
    draw, found = random.Random(0), []

    def phrases(number: int, count: int) -> list[str]:
        parts = list(sentences(index.passage(number)[1].text))
        first = draw.randrange(len(parts))
        words = " ".join(parts[first : first + 2]).split()
        starts = [draw.randrange(len(words)) for _ in range(count)]
        return [" ".join(words[at : at + draw.randint(1, 4)]).strip(".,") for at in starts]

    for number in draw.sample(range(len(index)), count):
        nearest = index.vectors.nearest(index.vectors.rows(np.array([number]))[0], 12).tolist()
        parts = phrases(number, draw.randint(2, 4))
        for other in draw.sample([n for n in nearest if n != number], draw.randint(3, 6)):
            parts += phrases(other, 1)
        draw.shuffle(parts)
        passage = index.passage(number)[1]
        gold = Document(title=passage.title, text=passage.text)
        question = f"What {' '.join(parts)}?"
        found.append(Example(id=str(number), question=question, documents=[gold], supporting=(0,)))
    return found


def _handful(example: Example, draw: random.Random) -> Example:
    """2 to 20 passages, among which a word's rarity says little."""
    others = [at for at in range(len(example.documents)) if at not in example.supporting]
    kept = [*example.supporting, *others[: draw.choice([0, 1, 3, 20, 20, 20])]]
    draw.shuffle(kept)
    titles = draw.random() < 2 / 3
    documents = [example.documents[at] for at in kept]
    documents = [Document(title=d.title * titles, text=d.text) for d in documents]
    supporting = tuple(map(kept.index, example.supporting))
    return Example(
        id=example.id, question=example.question, documents=documents, supporting=supporting
    )


def _likely(example: Example) -> list[Document]:
    return [d for at, d in enumerate(example.documents) if at in example.supporting or at < 2]


def _fact(example: Example, doc: int, sentence: int) -> str:
    text = example.documents[doc].text
    start, end, *_ = (*example.sentence_starts[doc][sentence:], len(text), len(text))
    return text[start:end]


def _one_hop(examples: Iterable[Example]) -> list[Example]:
    """Those whose answer stands in just one sentence."""
    found = []
    for example in examples:
        answer = example.answers[0].lower().strip(" .")
        holders = [s for s in sentences(example.documents[0].text) if answer in s.lower()]
        found += [_asking(example, holders)] * (len(holders) == 1)
    return found


def _asking(example: Example, gold: Sequence[str]) -> Example:
    documents = [Document(text=text) for text in gold if text.strip()]
    supporting = tuple(range(len(documents)))
    return Example(
        id=example.id, question=example.question, documents=documents, supporting=supporting
    )


def _articles(examples: Iterable[Example]) -> list[Document]:
    paragraphs: dict[str, dict[str, None]] = {}
    for example in examples:
        paragraphs.setdefault(example.documents[0].title, {})[example.documents[0].text] = None
    return [Document(title=title, text="\n\n".join(texts)) for title, texts in paragraphs.items()]


def _files(name: str, documents: Iterable[Document], max_characters: int) -> Path:
    """A page for each, of which seven in ten keep their title."""
    for number, document in enumerate(dict.fromkeys(documents)):
        title = document.title * (number % 10 < 7)
        written(_FOLDER / name / f"{number}.html", page(title, document.text.split("\n\n")))
    return indexed(f"parts-{name}", _FOLDER / name, max_characters=max_characters)
