"""Kills `build-graphs` and `fit` at random moments, goes on, and compares with unbroken runs."""

import json
import multiprocessing
import random
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from benchmarks.common import print_table
from graphqa import build_graphs, fit
from graphqa.datasets.generated import party_examples
from graphqa.storage import shards
from graphqa.storage.tensors import read_tensors
from graphqa.training import loop

KILLS = int(sys.argv[1]) if sys.argv[1:] else 10


def start(job, out):
    # A fork has all imports done, so the kill falls in the work and not in the start-up.
    process = multiprocessing.get_context("fork").Process(target=job, args=(out,))
    process.start()
    return process


def kill_and_resume(job, result_of, folder):
    job(folder / "warm-up")
    began = time.monotonic()
    start(job, folder / "unbroken").join()
    seconds, generator = time.monotonic() - began, random.Random(0)
    killed = same = 0
    for attempt in range(20 * KILLS):
        out = folder / f"attempt-{attempt}"
        process = start(job, out)
        time.sleep(generator.uniform(0, seconds))
        process.kill()
        process.join()
        if process.exitcode:  # else it had ended already
            job(out)
            killed, same = killed + 1, same + (result_of(out) == result_of(folder / "unbroken"))
        if killed == KILLS:
            break
    return killed, same


def rows(folder):
    data = folder / "data.jsonl"
    data.write_text("".join(json.dumps(example) + "\n" for example in party_examples(64, seed=0)))

    def build(out):
        build_graphs(data, out, settings={"encoder": "none", "epochs": 3}, overwrite=True)

    def store_of(out):
        return {file.name: file.read_bytes() for file in out.iterdir()}

    def train(out):
        fit(folder / "stores/unbroken", out, resume=True)

    def weights_of(out):
        return {name: w.tolist() for name, w in read_tensors(out / "model.safetensors")[0].items()}

    yield "build-graphs", *kill_and_resume(build, store_of, folder / "stores")
    yield "fit", *kill_and_resume(train, weights_of, folder / "runs")


if __name__ == "__main__":
    torch.set_num_threads(1)
    # Small shards and frequent checkpoints put many writes in a kill's way.
    shards._EXAMPLES, loop._SECONDS_BETWEEN_CHECKPOINTS = 8, 0
    with TemporaryDirectory() as name:
        table = list(rows(Path(name)))
    print_table("Kills", ["command", "kills", "resumed to the same bits"], table)
    sys.exit(any(row[1:] != (KILLS, KILLS) for row in table))
