"""Writes small stores, runs and an index into a new folder, to be kept beside the others.

Run it once for a new format version: `python tests/released/write_samples.py tests/released/vN`.
"""

import json
import os
import shutil
import sys
from pathlib import Path

import graphqa
from graphqa.datasets.generated import party_examples

TRIPLES = "IsA\tpresent\tgift\nRelatedTo\tguest\tcake\nRelatedTo\tcake\tgift\n"
SHARED = {"epochs": 1, "holdout": 0, "batch_size": 2}
NO_ENCODER = {"encoder": "none"}
NARROW = dict.fromkeys(["word_channels", "lstm_channels", "attention_channels"], 2)
SMALL_READER = {"model": "google/flan-t5-small", "graph": "select", "names": "capitals"}
WRITER = {"decoder_channels": 8, "graph_channels": 2, "epochs": 40, "learning_rate": 0.03}
SAMPLES = {  # the recipe, and its settings
    "bag": ("bag", {**NO_ENCODER, "channels": 4, "hidden_channels": 2}),
    "noic": ("noic", {**NO_ENCODER, **NARROW, "decoder_channels": 4, "conceptnet": "index"}),
    "reader": ("reader", {**SMALL_READER, "graph_channels": 2, "bag_weight": 0}),
    "lora": ("reader", {**SMALL_READER, "graph_channels": 2, "lora_rank": 1, "max_tokens": 64}),
    "writer": ("noic", {**NO_ENCODER, **NARROW, **WRITER, "halve_every": 0, "names": "capitals"}),
}
# A stemmer decides what is read here: Austria begins as Australia does, and dies is not died.
DOCUMENTS = {
    "Wren lamp": "The Wren lamp is brass. It was designed by Odo Fell. It is sold in Australia.",
    "Odo Fell": "Odo Fell was an engineer. He liked rain. He died in Tarn. His guest had a cake.",
    "Mira Holt": "Mira Holt was a designer of lamps. She was born in Austria. She died in Vell.",
    "Tarn": "Tarn is a town in Austria. Its designers are known for their lamps.",
    "Australia": "Australia is a country. Nobody dies of cold there.",
}
QUESTIONS = {
    "Where did the designer of the Wren lamp die?": "Tarn",
    "Which designer from Austria dies in Vell?": "Mira Holt",
    "What present did the guest of the Australian engineer have?": "a cake",
}


def write_lines(name, records):
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    write_lines("data.jsonl", party_examples(2, seed=0))
    documents = [{"title": title, "text": text} for title, text in DOCUMENTS.items()]
    write_lines(
        "open.jsonl",
        ({"question": q, "documents": documents, "answers": [a]} for q, a in QUESTIONS.items()),
    )
    Path("triples.tsv").write_text(TRIPLES)
    graphqa.index_conceptnet("triples.tsv", "index")
    for name, (recipe, settings) in SAMPLES.items():
        store, run = f"{name}-store", f"{name}-run"
        data = "open.jsonl" if name == "writer" else "data.jsonl"
        graphqa.build_graphs(data, store, recipe=recipe, settings=SHARED | settings)
        graphqa.fit(store, run)
        graphqa.predict(run, "data.jsonl", f"{name}-predictions.jsonl")
        if name not in ("bag", "noic"):
            graphqa.predict(run, "open.jsonl", f"{name}-open-predictions.jsonl")
        shutil.rmtree(f"{run}/tensorboard")
    for name in ("lora", "writer"):
        Path(f"{name}-run/checkpoint.safetensors").unlink()  # five times the weights
    for manifest in Path().glob("*/*.json"):  # they name the index by its full path
        manifest.write_text(manifest.read_text().replace(f"{Path.cwd()}/", ""))
    for lock in Path().glob(".*.lock"):
        lock.unlink()
