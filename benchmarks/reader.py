"""What `fit` adds to Flan-T5-small, with passages that the rule selects."""

import json
import random

import numpy as np

from benchmarks.common import (
    DATA,
    WORK,
    answered,
    built,
    conceptnet_index,
    fitted,
    paired_interval,
    print_tables,
    scores_of,
)
from benchmarks.stories import STORIES, noic_predictions
from graphqa import GraphDataset, read_examples

# Names are found by their capitals, as after a plain `pip install`.
SMALL = {"model": "google/flan-t5-small", "names": "capitals", "selection": "learned"}
SMALL |= {"weights": "fp32", "compare_apart": False, "max_answer_tokens": 32, "cite": False}
SETS = ("hotpotqa", "2wiki")
PARTS_EVERY, STORIES_EVERY = 4, 16


def dev(name):
    return list(read_examples(DATA / name / "dev.json.gz"))


def untrained(name, label, examples, **settings):
    return answered(f"reader-{name}-{label}", "pretrained", examples, **{**SMALL, **settings})


def recall(predictions, examples):
    pairs = zip(predictions, examples, strict=True)
    shares = [len({*p.evidence} & {*e.supporting}) / len(e.supporting) for p, e in pairs]
    return f"{100 * np.mean(shares):.1f}"


def compared(plain, ours, examples):
    before, after = scores_of(plain, examples), scores_of(ours, examples)
    return (
        len(examples),
        f"{before.mean():.1f}",
        f"{after.mean():.1f}",
        paired_interval(after, before),
    )


def part_rows():
    files = [DATA / name / "train.json.gz" for name in SETS]
    graphs = GraphDataset(built("reader-hops", files, recipe="reader", settings=SMALL), edges=False)
    run = fitted(
        "reader-hops-run", graphs, settings={"reading_share": 0.125, "epochs": 2, "holdout": 0}
    )
    for name in SETS:
        examples = dev(name)[::PARTS_EVERY]
        rows = {
            "plain": untrained(name, "plain", examples, graph="none"),
            "as many passages by TF-IDF": untrained(name, "tfidf", examples, selection="tfidf"),
            "selection by rule": untrained(name, "rule", examples),
            "learned selection": answered(f"reader-{name}-learned", run, examples, graph="select"),
            "and enrichment": answered(f"reader-{name}-enriched", run, examples),
        }
        gold = [
            e.model_copy(update={"documents": tuple(e.documents[i] for i in e.supporting)})
            for e in examples
        ]
        above = None
        for label, predictions in rows.items():
            scores = scores_of(predictions, examples)
            gain = "" if above is None else paired_interval(scores, above)
            yield (
                f"{name}, {len(examples)}",
                label,
                f"{scores.mean():.1f}",
                gain,
                recall(predictions, examples),
            )
            above = scores
        ceiling = scores_of(untrained(name, "gold", gold, graph="none"), examples)
        yield (
            f"{name}, {len(examples)}",
            "gold paragraphs only (a ceiling)",
            f"{ceiling.mean():.1f}",
            "",
            "",
        )


def wikihop_rows():
    examples = list(read_examples(DATA / "wikihop/dev.json"))
    store = built("reader-wikihop", DATA / "wikihop/train.json", recipe="reader", settings=SMALL)
    run = fitted("reader-wikihop-run", store, settings={"graph": "select", "holdout": 0})
    plain = untrained("wikihop", "plain", examples, graph="none")
    yield "no training", *compared(plain, untrained("wikihop", "rule", examples), examples)
    yield "trained", *compared(plain, answered("reader-wikihop-trained", run, examples), examples)


def story_rows():
    examples = list(read_examples(STORIES, split="valid"))[::STORIES_EVERY]
    sample = WORK / "reader-stories.jsonl"
    training = random.Random(0).sample(list(read_examples(STORIES, split="train")), 480)
    fields = {"id", "question", "documents", "answers"}
    sample.write_text("".join(json.dumps(e.model_dump(include=fields)) + "\n" for e in training))
    store = built(
        "reader-stories", sample, recipe="reader", settings=SMALL, conceptnet=conceptnet_index()
    )
    lora = {
        "lora_rank": 8,
        "reading_share": 1,
        "epochs": 1,
        "holdout": 0,
        "selection": "rule",
        "learning_rate": 1e-3,
    }
    rows = {"`noic`": noic_predictions()[::STORIES_EVERY]}
    for label, graph in [
        ("reader with LoRA, selecting only", "select"),
        ("reader with LoRA, enriched", "both"),
    ]:
        run = fitted(f"reader-stories-{graph}-run", store, settings={**lora, "graph": graph})
        rows[label] = answered(f"reader-stories-{graph}", run, examples)
    above = None
    for label, predictions in rows.items():
        scores = scores_of(predictions, examples)
        yield (
            label,
            len(examples),
            f"{scores.mean():.1f}",
            "" if above is None else paired_interval(scores, above),
        )
        above = scores


COMPARISON = ["questions", "plain", "with the graph", "gain (95% interval)"]
TABLES = {
    "wikihop": ("Accuracy on WikiHop's dev file", ["reader", *COMPARISON], wikihop_rows),
    "parts": (
        f"F1 on one dev question in {PARTS_EVERY}",
        ["set, questions", "reader", "F1", "gain on the row above", "recall"],
        part_rows,
    ),
    "stories": (
        f"One NarrativeQA valid question in {STORIES_EVERY}",
        ["model", "questions", "ROUGE-L", "gain on the row above"],
        story_rows,
    ),
}

if __name__ == "__main__":
    print_tables(TABLES)
