"""MHPGM and NOIC on NarrativeQA, alone and with the evidence network's prior.

Words, concepts and training data are as in `noic-paper`, and the widths those of `noic`.
"""

from itertools import groupby

import click
import numpy as np

from benchmarks.common import (
    DATA,
    WORK,
    answered,
    built,
    conceptnet_index,
    fitted,
    paired_interval,
    print_table,
    scores_of,
    written,
)
from graphqa import GraphDataset, read_examples
from graphqa.cli.allocator import keep_freed_memory

STEERING = 0.5  # the reader's default, which was not tuned for these models
MODELS = {
    "MHPGM, words at random": {"memory": "none", "pretrained_words": False},
    "MHPGM": {"memory": "none", "pretrained_words": True},
    "MHPGM + NOIC": {"memory": "paths", "pretrained_words": True},
}


def some_stories(split, one_in):
    """Every so manyth story's examples, and their store."""
    whole = read_examples(DATA / "narrativeqa", split=split)
    stories = groupby(whole, lambda example: example.documents)
    examples = [e for number, (_, own) in enumerate(stories) if number % one_in == 0 for e in own]
    fields = {"id", "question", "documents", "answers"}
    lines = "\n".join(example.model_dump_json(include=fields) for example in examples)
    path = written(WORK / f"stories-{split}-one-in-{one_in}.jsonl", lines)
    # A story is one document, so `noic` would not read its entity graph.
    settings = {"entity_graph": False, "concept_vectors": True}
    folder = built(path.stem, path, recipe="noic", conceptnet=conceptnet_index(), settings=settings)
    return examples, GraphDataset(folder)


def rows(train, valid, examples, epochs, seeds):
    def scores(runs, **reading):
        answers = (answered("noic", run, valid, beams=1, **reading) for run in runs)
        return np.array([scores_of(predictions, examples) for predictions in answers])

    above = None
    for name, settings in MODELS.items():
        own = settings | {"holdout": 0, "epochs": epochs}
        runs = [fitted("noic", train, settings=own, seed=seed) for seed in range(seeds)]
        alone = scores(runs)
        cells = [name, f"{alone.mean():.1f}", "", "", ""]
        if above is not None:
            steered = scores(runs, steering=STEERING)
            gains = paired_interval(alone, above), paired_interval(steered, alone)
            cells[2:] = gains[0], f"{steered.mean():.1f}", gains[1]
        yield cells
        above = alone


@click.command()
@click.option("--one-in", type=click.IntRange(min=1), default=4, help="Of the stories.")
@click.option("--epochs", type=click.IntRange(min=1), default=2)
@click.option("--seeds", type=click.IntRange(min=1), default=1, help="How many.")
def main(one_in, epochs, seeds):
    keep_freed_memory()
    (_, train), (examples, valid) = (some_stories(split, one_in) for split in ("train", "valid"))
    print_table(
        f"ROUGE-L on {len(valid):,} questions of valid, after training on {len(train):,}",
        ["model", "alone", "gain on the row above", "with the prior", "the prior's gain"],
        rows(train, valid, examples, epochs, seeds),
    )


if __name__ == "__main__":
    main()
