"""Writes a corpus, indexes, and a store and a run of each recipe, with what they answer.

Run it once for a new format version: `python tests/released/write_samples.py tests/released/vN`.
"""

import json
import os
import shutil
import sys
from dataclasses import asdict
from pathlib import Path

import h5py
import numpy as np

import graphqa
from graphqa.datasets.generated import party_examples
from graphqa.storage.formats import signed

SHARED = {"epochs": 1, "holdout": 0, "batch_size": 2}
BAG = {"channels": 2, "hidden_channels": 2}
NARROW = dict.fromkeys(["word_channels", "lstm_channels", "attention_channels"], 2)
WRITER = NARROW | {"decoder_channels": 8, "graph_channels": 2, "names": "capitals", "cells": 1}
# A writer that is barely trained says "." to everything, which a broken one would too.
FLUENT = WRITER | {"epochs": 40, "learning_rate": 0.05, "halve_every": 0, "dropout": 0}
PAPER = FLUENT | {"encoder": "elmo-toy", "min_count": 1}
READER = {"model": "google/flan-t5-small", "graph": "select", "graph_channels": 2}
READER |= {"names": "capitals"}
LEARNED = READER | {"selection": "learned", "graph": "both", "conceptnet": "index", "epochs": 2}
SAMPLES = {  # the recipe, the data, and the settings
    "bag": ("bag", "data", BAG),
    "bag-paper": ("bag-paper", "data", BAG | {"encoder": "elmo-toy", "word_vectors": "words.txt"}),
    "mhpgm": ("mhpgm", "open", FLUENT),
    "mhpgm-paper": ("mhpgm-paper", "open", PAPER),
    "noic": ("noic", "data", WRITER | {"encoder": "none", "conceptnet": "index"}),
    "noic-paper": ("noic-paper", "open", PAPER | {"conceptnet": "index"}),
    "reader": ("reader", "data", READER),
    "learned": ("reader", "open", LEARNED),
    "lora": ("reader", "open", READER | {"lora_rank": 1}),
    "retriever": ("retriever", "open", {"channels": 4}),
    "corpus-retriever": ("retriever", "open", {"channels": 4, "corpus": "corpus"}),
    "kgqa": ("kgqa", "lamps", {"channels": 2, "knowledge": "knowledge", "epochs": 3}),
    "commonsense": ("commonsense", "choices", {"channels": 2, "knowledge": "index"}),
    "majority": ("majority", "data", {}),
    "random": ("random", "data", {}),
    "tfidf": ("tfidf", "data", {}),
}
DOCUMENTS = {
    "Wren lamp": "The Wren lamp is brass. It was designed by Odo Fell. It is sold in Australia.",
    "Odo Fell": "Odo Fell was an engineer. He liked rain. He died in Tarn. His guest had a cake.",
    "Mira Holt": "Mira Holt was a designer of lamps. She was born in Austria. She died in Vell.",
    "Tarn": "Tarn is a town in Austria. Its designers are known for their lamps.",
    "Australia": "Australia is a country. Nobody dies of cold there.",
}
OPEN = [  # the question, the answer and the supporting documents
    ("Where did the designer of the Wren lamp die?", "Tarn", [0, 1]),
    ("Which designer from Austria dies in Vell?", "Mira Holt", [2]),
    ("What present did the guest of Odo Fell have?", "a cake", [1]),
]
LAMPS = {
    "Who designed the Wren lamp?": ["Odo Fell"],
    "What did Odo Fell design?": ["Wren lamp", "Lark vase"],
    "Where was the designer of the Lark vase born?": ["Tromsø"],
    "What is the release year of the Wren lamp?": ["1931"],
}
CHOICES = {"What does a guest eat?": "cake", "What is a present?": "gift"}
SEARCHES = [
    "Where did the designer of the Wren lamp die?",
    "What changed in 4.2.1?",
    "Which tool is written in C++?",
    "Who works in Tromsø?",
    "How heavy is the Plover pump?",
]
FILES = {
    "notes/lamps.md": "".join(f"# {title}\n\n{text}\n\n" for title, text in DOCUMENTS.items()),
    "notes/works.md": """\
# The works

## Releases

Version 4.2.1 of the firmware mends the valve's timer.

## Older releases

Version 1.4.2 of the firmware adds a night mode.

## Tools

The tool Heron is written in C++, by Tova Lind.

## Other tools

The tool Egret is written in C#, by Mira Holt.

## People

Tova Lind works in Tromsø, at the café by the harbour.

## Pumps

| pump | weight | maker |
|---|---|---|
| Plover | 40 kg | Tova Lind |
| Dunlin | 12 kg | Odo Fell |
""",
    "triples.tsv": "IsA\tpresent\tgift\nRelatedTo\tguest\tcake\nRelatedTo\tcake\tgift\n"
    "AtLocation\tlamp\ttown\nRelatedTo\tdesigner\tengineer\nRelatedTo\tengineer\tlamp\n",
    "lamps.nt": """\
<http://example.org/Q1> <http://www.w3.org/2000/01/rdf-schema#label> "Wren lamp"@en .
<http://example.org/Q2> <http://www.w3.org/2000/01/rdf-schema#label> "Odo Fell"@en .
<http://example.org/Q3> <http://www.w3.org/2000/01/rdf-schema#label> "Lark vase"@en .
<http://example.org/Q4> <http://www.w3.org/2000/01/rdf-schema#label> "Tromsø"@en .
<http://example.org/Q2> <http://www.w3.org/2004/02/skos/core#altLabel> "O. Fell"@en .
<http://example.org/Q1> <http://example.org/designed_by> <http://example.org/Q2> .
<http://example.org/Q3> <http://example.org/designed_by> <http://example.org/Q2> .
<http://example.org/Q2> <http://example.org/born_in> <http://example.org/Q4> .
<http://example.org/Q1> <http://example.org/release_year> "1931" .
""",
    "words.txt": "present 0.1 0.9\ngift 0.2 0.8\nguest -0.5 0.1\ncake 0.7 -0.3\nrosa 0.3 0.3\n",
}


def write_lines(name, records):
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))


def write_questions(name, records):
    write_lines(f"{name}.jsonl", ({"id": f"{name}-{n}"} | r for n, r in enumerate(records)))


def write_elmo(folder):
    """A random model in ELMo's layout, which stands in for the 370 MB that the papers use."""
    shapes = {"char_embed": (261, 2), "CNN/W_cnn_0": (1, 2, 2, 4), "CNN/b_cnn_0": (4,)}
    shapes |= {"CNN_proj/W_proj": (4, 2), "CNN_proj/b_proj": (2,)}
    for cell in (f"RNN_{d}/RNN/MultiRNNCell/Cell{n}/LSTMCell" for d in (0, 1) for n in (0, 1)):
        shapes |= {f"{cell}/W_0": (4, 12), f"{cell}/B": (12,), f"{cell}/W_P_0": (3, 2)}
    folder.mkdir()
    generator = np.random.default_rng(0)
    with h5py.File(folder / "weights.hdf5", "w") as file:
        for name, shape in shapes.items():
            file[name] = generator.standard_normal(shape, dtype=np.float32)
    lstm = {"cell_clip": 3, "proj_clip": 3, "n_layers": 2, "projection_dim": 2, "dim": 3}
    cnn = {"embedding": {"dim": 2}, "filters": [[2, 4]], "n_highway": 0, "activation": "tanh"}
    options = {
        "lstm": lstm | {"use_skip_connections": True},
        "char_cnn": cnn | {"max_characters_per_token": 8},
    }
    (folder / "options.json").write_text(json.dumps(options))


def write_inputs():
    Path("notes").mkdir()
    for name, text in FILES.items():
        Path(name).write_text(text, encoding="utf-8")
    write_elmo(Path("elmo-toy"))
    write_lines("data.jsonl", party_examples(2, seed=0))
    documents = [{"title": title, "text": text} for title, text in DOCUMENTS.items()]
    asked = [{"question": q, "answers": [a], "supporting": gold} for q, a, gold in OPEN]
    write_questions("open", (record | {"documents": documents} for record in asked))
    write_questions("lamps", ({"question": q, "answers": a} for q, a in LAMPS.items()))
    choices = {"candidates": ["cake", "gift", "lamp"]}
    write_questions(
        "choices", ({"question": q, "answers": [a]} | choices for q, a in CHOICES.items())
    )


def write_hits(retrievers):
    corpus = graphqa.Corpus("corpus")
    write_lines(
        "hits.jsonl",
        (
            {"retriever": r, "question": q, "hits": [*map(asdict, corpus.search(q, 3, r))]}
            for r in retrievers
            for q in SEARCHES
        ),
    )


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    write_inputs()
    graphqa.index_conceptnet("triples.tsv", "index", columns="relation,head,tail")
    graphqa.index_triples("lamps.nt", "knowledge")
    graphqa.index_documents("notes", "corpus")
    for name, (recipe, data, settings) in SAMPLES.items():
        store, run = f"{name}-store", f"{name}-run"
        graphqa.build_graphs(f"{data}.jsonl", store, recipe=recipe, settings=SHARED | settings)
        graphqa.fit(store, run)
        for source in {data, "open"} if name == "reader" else {data}:
            infix = "" if source == "data" else f"-{source}"
            graphqa.predict(run, f"{source}.jsonl", f"{name}{infix}-predictions.jsonl")
        shutil.rmtree(f"{run}/tensorboard", ignore_errors=True)
    for name in ("learned", "lora"):
        Path(f"{name}-run/checkpoint.safetensors").unlink()  # five times the weights
    write_hits(["bm25", "dense", "hybrid", "graph", "retriever-run", "corpus-retriever-run"])
    for manifest in Path().glob("*/*.json"):  # they name other folders by their full paths
        manifest.write_text(manifest.read_text().replace(f"{Path.cwd()}/", ""))
    for card in Path().glob("*/README.md"):
        text = card.read_text(encoding="utf-8").rpartition("\n<!--")[0]
        card.write_bytes(signed(text.replace(f"{Path.cwd()}/", "").encode()))
    for lock in Path().glob(".*.lock"):
        lock.unlink()
