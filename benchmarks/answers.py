"""Answer F1 over the whole pooled corpora, and what each choice of the reader is worth.

HippoRAG 2's comparison, for anyone with a server:

    python -m benchmarks.answers pooled --questions 1000 --set endpoint=URL --set model=NAME
"""

import argparse
import json
import random
import time
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path

import numpy as np
from graphqa.api.retrieving import predict_retrieving
from graphqa.training.retrievers import open_retriever

from benchmarks.common import (
    DATA,
    WORK,
    built,
    fitted,
    kept,
    paired_interval,
    print_table,
    scores_of,
)
from graphqa import Reading, Run, index_documents, read_examples
from graphqa.cli.allocator import keep_freed_memory
from graphqa.corpus.hits import chain_to_read
from graphqa.corpus.index import CorpusIndex
from graphqa.metrics import example_scores
from graphqa.readers.comparisons import compared
from graphqa.readers.prompts import fit_prompt
from graphqa.readers.seq2seq import Seq2SeqReader

POOLED = {"musique": "musique", "2wiki": "2wikimultihopqa", "hotpotqa": "hotpotqa"}
TRAINING = ("musique/sample.jsonl.gz", "hotpotqa/train.json.gz", "2wiki/train.json.gz")
WITHOUT_GRAPHS = {"entity_graph": False, "chains": False, "names": "capitals", "cite": False}
BATCH = 20
READERS = [
    ("google/flan-t5-base", "auto"),
    ("google/flan-t5-base", "int8"),
    ("google/flan-t5-small", "auto"),
    ("google/flan-t5-large", "auto"),
    ("deepset/roberta-base-squad2", "auto"),
    ("HuggingFaceTB/SmolLM2-360M-Instruct", "auto"),
]


@cache
def shuffled(path):
    """So a smaller sample is the beginning of a larger one."""
    examples = list(read_examples(DATA / path))
    random.Random(0).shuffle(examples)
    return examples


def corpus(folder, name):
    if not (folder / f"pooled-{name}").exists():
        index_documents(DATA / f"pooled/{POOLED[name]}_corpus.json.gz", folder / f"pooled-{name}")
    return CorpusIndex.load(folder / f"pooled-{name}")


class KeptReadings:
    """The pretrained reader. Each prompt's reading, and its processor time, is kept in WORK."""

    def __init__(self, settings):
        self.run = Run.load("pretrained", WITHOUT_GRAPHS | {"batch_size": BATCH} | settings)
        lm = self.lm = self.run.model.lm
        self.apart = lm.settings.compare_apart and isinstance(lm, Seq2SeqReader)
        lm.settings = lm.settings.model_copy(update={"compare_apart": False})
        self.read_anew, lm.read = lm.read, self.read
        self._path = kept("readings", lm.settings).with_suffix(".jsonl")
        WORK.mkdir(parents=True, exist_ok=True)
        lines = self._path.read_text().splitlines() if self._path.exists() else []
        self.known = {text: (Reading(**own), s) for text, own, s in map(json.loads, lines)}

    def read(self, prompts):
        if new := [prompt for prompt in prompts if prompt.text not in self.known]:
            start, readings = time.process_time(), self.read_anew(new)
            seconds = (time.process_time() - start) / len(new)
            with self._path.open("a") as file:
                for prompt, reading in zip(new, readings, strict=True):
                    self.known[prompt.text] = reading, seconds
                    print(json.dumps([prompt.text, asdict(reading), seconds]), file=file)
        pairs = [(prompt, self.known[prompt.text][0]) for prompt in prompts]
        return [compared(self.lm, prompt, own) if self.apart else own for prompt, own in pairs]

    def at_once(self, answer):
        """What `answer()` gives with compare_apart=false."""
        before, self.apart = self.apart, False
        answers = answer()
        self.apart = before
        return answers

    def scores(self, examples, passages):
        """The F1 of each example, from the documents that are given for it, in their order."""
        given = [
            example.without_gold().model_copy(update={"documents": own})
            for example, own in zip(examples, passages, strict=True)
        ]
        return np.array(example_scores(self.answers(given), examples))

    def answers(self, examples):
        prompts = [self.prompt(example) for example in examples]
        batches = (prompts[start : start + BATCH] for start in range(0, len(prompts), BATCH))
        return [reading.answer for batch in batches for reading in self.read(batch)]

    def prompt(self, example):
        return fit_prompt(self.lm, example, range(len(example.documents)), True).prompt


@cache
def reader(*settings):
    return KeptReadings(dict(settings))


def means(scores):
    return [f"{mean:.1f}" for mean in np.mean(scores, axis=1)]


def pooled_rows(options):
    rival = [] if options.no_rival else ["hybrid"]
    yield (
        "set",
        "questions",
        *rival,
        "graph, read at once",
        "graph",
        *["gain on hybrid"] * len(rival),
    )
    own, by_set = reader(*options.set), []

    def row(name, scores):
        gain = [paired_interval(scores[-1], scores[0]) for _ in rival]
        return name, scores.shape[1], *means(scores), *gain

    for name in options.only or POOLED:
        examples = shuffled(f"pooled/{POOLED[name]}.json.gz")[: options.questions or 300]
        index = corpus(options.corpora, name)

        def answer(retriever="graph", examples=examples, index=index):
            found = predict_retrieving(own.run, examples, open_retriever(retriever), index)
            return scores_of(found, examples)

        by_set.append(np.stack([*map(answer, rival), own.at_once(answer), answer()]))
        yield row(name, by_set[-1])
    yield row("all", np.hstack(by_set))


def comparison_rows(options):
    yield "set", "kind", "questions", "read at once", "read apart", "gain"
    own = reader(*options.set)
    for name in ("hotpotqa", "2wiki"):
        examples = [e for e in shuffled(f"{name}/dev.json.gz") if "comparison" in e.question_type]
        examples = examples[: options.questions]
        found = own.run.predict(examples)
        passages = [
            [e.documents[i] for i in p.evidence] for e, p in zip(examples, found, strict=True)
        ]
        at_once = own.at_once(lambda pair=(examples, passages): own.scores(*pair))
        scores = np.stack([at_once, scores_of(found, examples)])
        polar = np.array([example.answers[0] in ("yes", "no") for example in examples])
        for kind, part in [("all", polar | ~polar), ("yes or no", polar), ("others", ~polar)]:
            before, after = scores[:, part]
            yield name, kind, part.sum(), *means([before, after]), paired_interval(after, before)


def with_gold_passages(count):
    examples = [example for path in TRAINING for example in shuffled(path)[:count]]
    return examples, [[e.documents[doc] for doc in e.supporting] for e in examples]


def reader_rows(options):
    yield "model", "weights", "questions", "F1", "against the first", "seconds a question"
    (examples, passages), first = with_gold_passages(options.questions or 20), None
    for model, weights in READERS:
        settings = {"model": model, "weights": weights, "max_answer_tokens": 32}
        own = KeptReadings(settings | {"compare_apart": False})
        # The narrow weights are made at first use.
        own.read_anew([replace(own.prompt(examples[0]), text="Is it ready?")])
        scores = own.scores(examples, passages)
        first = scores if first is None else first
        seconds = np.mean([seconds for _, seconds in own.known.values()])
        gain = "" if scores is first else paired_interval(scores, first)
        yield model, weights, len(examples), *means([scores]), gain, f"{seconds:.2f}"
        del own.lm.read, own  # it refers to itself, and holds gigabytes


def guiding_rows(options):
    yield "reading", "questions", "F1", "against the first"
    own, retriever = reader(*options.set), open_retriever()
    examples = shuffled(TRAINING[0])[: options.questions]

    def chain(example, steering=""):
        hits = retriever.among(example.documents, f"{example.question} {steering}".strip(), 5)
        return [hit.document for hit in chain_to_read(hits)]

    def step_answers(chains):
        """Each chain's first passage is asked the question alone."""
        steps = zip(examples, chains, strict=True)
        return own.answers(
            [e.without_gold().model_copy(update={"documents": c[:1]}) for e, c in steps]
        )

    def hop_by_hop(chains):
        for example, (first, *_), answer in zip(
            examples, chains, step_answers(chains), strict=True
        ):
            yield list(dict.fromkeys([first, *chain(example, answer)]))

    chains = [chain(example) for example in examples]
    first = own.scores(examples, chains)
    yield "in the chain's order", len(examples), *means([first]), ""
    for label, passages in [
        ("in the reverse order", [own[::-1] for own in chains]),
        ("hop by hop", hop_by_hop(chains)),
    ]:
        scores = own.scores(examples, list(passages))
        yield label, len(examples), *means([scores]), paired_interval(scores, first)


def lora_rows(options):
    yield "training questions", "held-out questions", "pretrained", "with LoRA", "gain"
    count = options.questions or 60
    examples, passages = with_gold_passages(100)
    rows = [
        e.without_gold().model_copy(update={"documents": tuple(own), "answers": e.answers})
        for e, own in zip(examples, passages, strict=True)
    ]
    training = [row for at, row in enumerate(rows) if at % 100 >= 100 - count]
    held_out = [row for at, row in enumerate(rows) if at % 100 < 100 - count]
    data, fields = WORK / "lora.jsonl", {"id", "question", "documents", "answers"}
    data.write_text("".join(row.model_dump_json(include=fields) + "\n" for row in training))
    settings = WITHOUT_GRAPHS | {"graph": "none", "selection": "given", "compare_apart": False}
    settings |= {"model": "google/flan-t5-small", **dict(options.set)}
    store = built("lora", data, recipe="reader", settings=settings)
    training_settings = {
        "lora_rank": 8,
        "reading_share": 1,
        "epochs": 1,
        "holdout": 0,
        "average": 0,
    }
    run = fitted("lora-run", store, settings=training_settings | {"learning_rate": 1e-3})
    runs = Run.load("pretrained", settings), Run.load(run)
    before, after = (scores_of(own.predict(held_out), held_out) for own in runs)
    yield len(training), len(held_out), *means([before, after]), paired_interval(after, before)


TABLES = {
    "pooled": ("Answer F1 over the pooled corpora", pooled_rows),
    "comparisons": ("F1 on the dev files' comparisons, among their own passages", comparison_rows),
    "readers": ("Training questions of the three sets, from their gold passages", reader_rows),
    "guiding": ("F1 on MuSiQue's training questions, among their own passages", guiding_rows),
    "lora": ("F1 on training questions of the three sets, from their gold passages", lora_rows),
}


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=", ".join(TABLES))
    parser.add_argument("--questions", type=int, help="of each set")
    parser.add_argument("--only", action="append", choices=POOLED, help="a set of pooled")
    parser.add_argument("--no-rival", action="store_true", help="leave hybrid out of pooled")
    parser.add_argument("--corpora", type=Path, default=WORK / "corpora", help="built if missing")
    parser.add_argument("--set", action="append", default=[], type=lambda s: (*s.split("=", 1),))
    options = parser.parse_args(arguments)
    keep_freed_memory()
    for name in options.tables or TABLES:
        title, rows = TABLES[name][0], TABLES[name][1](options)
        print_table(title, next(rows), rows)


if __name__ == "__main__":
    main()
