"""`noic` on NarrativeQA, and what each kind of memory is worth to it. About an hour on one core."""

from itertools import groupby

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
    training_minutes,
)
from graphqa import GraphDataset, read_examples
from graphqa.metrics import score
from graphqa.storage.files import write_atomically

STORIES = DATA / "narrativeqa"
SHORT_EPOCHS = 2
METRICS = ("rouge_l", "bleu_1", "bleu_4", "meteor", "cider")
MEMORIES = {  # the strategy that selects paths, and what NOIC makes of them
    "no memory": ("paths", "none"),
    "random relations": ("random", "paths"),
    "single hops": ("single-hop", "paths"),
    "selected paths": ("paths", "paths"),
    "R-GCN over the selected paths": ("paths", "concepts"),
}


def store(split, strategy="paths"):
    # A story is one document, so `noic` would not read its entity graph.
    settings = {"strategy": strategy, "entity_graph": False}
    arguments = {"recipe": "noic", "conceptnet": conceptnet_index(), "settings": settings}
    return GraphDataset(built(f"stories-{split}-{strategy}", STORIES, split=split, **arguments))


def noic_predictions():
    return answered("noic-valid", fitted("noic", store("train")), store("valid"))


def memory_rows():
    examples, baseline = list(read_examples(STORIES, split="valid")), None
    for name, (strategy, memory) in MEMORIES.items():
        label = f"noic-{strategy}-{memory}"
        run = fitted(
            label, store("train", strategy), settings={"memory": memory, "epochs": SHORT_EPOCHS}
        )
        scores = scores_of(answered(label, run, store("valid", strategy), beams=1), examples)
        gain = "" if baseline is None else paired_interval(scores, baseline)
        baseline = scores if baseline is None else baseline
        yield name, f"{scores.mean():.1f}", gain


def some_stories(split, one_in):
    """Every so manyth story's examples, and a store of them with pretrained concepts."""
    stories = groupby(read_examples(STORIES, split=split), lambda example: example.documents)
    examples = [e for number, (_, own) in enumerate(stories) if number % one_in == 0 for e in own]
    fields = {"id", "question", "documents", "answers"}
    path = WORK / f"stories-{split}-one-in-{one_in}.jsonl"
    write_atomically(path, "\n".join(e.model_dump_json(include=fields) for e in examples).encode())
    settings = {"entity_graph": False, "concept_vectors": True}
    folder = built(path.stem, path, recipe="noic", conceptnet=conceptnet_index(), settings=settings)
    return examples, GraphDataset(folder)


def pretrained_rows():
    """With words, concepts and training data as in `noic-paper`, at the widths of `noic`."""
    (_, train), (examples, valid) = some_stories("train", 3), some_stories("valid", 2)
    settings, baseline = {"pretrained_words": True, "holdout": 0, "epochs": SHORT_EPOCHS}, None
    for memory in ("none", "paths"):
        run = fitted("noic-pretrained", train, settings={"memory": memory, **settings})
        scores = scores_of(answered("noic-pretrained", run, valid, beams=1), examples)
        gain = "" if baseline is None else paired_interval(scores, baseline)
        baseline = scores if baseline is None else baseline
        yield memory, f"{len(train):,} / {len(valid):,}", f"{scores.mean():.1f}", gain


def noic_rows():
    examples = list(read_examples(STORIES, split="valid"))
    metrics = score([prediction.answer for prediction in noic_predictions()], examples)
    figures = [f"{metrics[name]:.1f}" if name in metrics else "" for name in METRICS]
    yield len(examples), *figures, training_minutes(fitted("noic", store("train")))


TABLES = {
    "noic": ("noic on valid", ["questions", *METRICS, "minutes of training"], noic_rows),
    "memories": (
        f"Memories after {SHORT_EPOCHS} epochs, greedy, on valid",
        ["memory", "ROUGE-L", "gain (95% interval)"],
        memory_rows,
    ),
    "pretrained": (
        "The same with pretrained words and concepts, on a part of the stories",
        ["memory", "train / valid questions", "ROUGE-L", "gain (95% interval)"],
        pretrained_rows,
    ),
}

if __name__ == "__main__":
    print_tables(TABLES)
