"""What building costs beside its encoder, and how building and fitting grow with the input."""

import json
import random
import shutil
import time
from unittest.mock import patch

from benchmarks.common import DATA, WORK, measured, print_tables
from graphqa import build_graphs
from graphqa.text.encoders import HubEncoder

SIZES = (4_400, 44_000)


def overhead_rows():
    spent, encode = [], HubEncoder.encode

    def timed(encoder, texts):
        start = time.process_time()
        vectors = encode(encoder, texts)
        spent.append(time.process_time() - start)
        return vectors

    build_graphs(DATA / "wikihop/sample.masked.json", WORK / "overhead", overwrite=True)  # imports
    start = time.process_time()
    with patch.object(HubEncoder, "encode", timed):
        counts = build_graphs(DATA / "wikihop/dev.json", WORK / "overhead", overwrite=True)
    whole = time.process_time() - start
    yield counts["examples"], f"{sum(spent):.1f} s", f"{whole:.1f} s", f"{whole / sum(spent):.2f}"


def write_generated(path, count):
    """WikiHop's training examples again and again, their documents in a new order each time."""
    real, generator = json.loads((DATA / "wikihop/train.json").read_bytes()), random.Random(0)
    with path.open("w") as file:
        for number in range(count):
            example = real[number % len(real)]
            supports = generator.sample(example["supports"], len(example["supports"]))
            file.write(
                ",["[number == 0] + json.dumps({**example, "id": number, "supports": supports})
            )
        file.write("]")


def growth_rows():
    folder = WORK / "scale"
    cheap = ["--set", "encoder=none", "--set", f"word_vectors={DATA}/glove/glove.6B.50d.head.txt"]
    for count in SIZES:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        data, store, run = folder / "data.json", folder / "store", folder / "run"
        write_generated(data, count)
        costs = [
            measured("-m", "graphqa", "build-graphs", data, "--out", store, *cheap),
            measured("-m", "graphqa", "fit", store, "--out", run, "--set", "epochs=1"),
        ]
        [epoch] = json.loads((run / "run.json").read_text())["history"]
        waiting = epoch["seconds_loading"] / epoch["seconds"]
        yield f"{count:,}", *(f"{s:.0f} s, {mb:,.0f} MB" for s, mb, _ in costs), f"{waiting:.0%}"
    shutil.rmtree(folder)


TABLES = {
    "overhead": (
        "build-graphs on WikiHop's dev file, loading the model included",
        ["examples", "in the encoder", "in all", "ratio"],
        overhead_rows,
    ),
    "growth": (
        "Examples of WikiHop's size, with 50-d GloVe for an encoder",
        ["examples", "build-graphs", "fit, one epoch", "waiting for data"],
        growth_rows,
    ),
}

if __name__ == "__main__":
    print_tables(TABLES)
