"""Our metrics and our ELMo against the originals' outputs. Needs `elmo`, `meteor` and Java."""

import csv
import json
import logging
from pathlib import Path

import h5py
import numpy as np
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor.meteor import Meteor
from pycocoevalcap.rouge.rouge import Rouge

from benchmarks.common import DATA, print_table
from graphqa.datasets import read_examples
from graphqa.metrics import example_scores, score
from graphqa.text.elmo import ElmoEncoder
from graphqa.text.tokens import Tokens


def peer_scores(predictions: list[str], folder: Path) -> dict[str, float]:
    """pycocoevalcap's, on lower-cased tokens less the marks that end a sentence."""

    def plain(text: str) -> str:
        return " ".join(word for word in text.lower().split() if word not in {*".!?"})

    with (folder / "qaps.csv").open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["set"] == "train"]
    gold = {n: [plain(row[f"answer{k}_tokenized"]) for k in (1, 2)] for n, row in enumerate(rows)}
    given = {n: [plain(prediction)] for n, prediction in enumerate(predictions)}
    bleu = Bleu(4).compute_score(gold, given, verbose=0)[0]
    others = {"rouge_l": Rouge(), "cider": Cider(), "meteor": Meteor()}
    scores = {name: scorer.compute_score(gold, given)[0] for name, scorer in others.items()}
    return {name: 100 * x for name, x in ({"bleu_1": bleu[0], "bleu_4": bleu[3]} | scores).items()}


def metrics() -> None:
    folder = DATA / "narrativeqa"
    examples = list(read_examples(folder, split="train"))
    predictions = (folder / "train-predictions.txt").read_text("utf-8").splitlines()
    scores = score(predictions, examples)
    print_table(
        f"narrativeqa/train-predictions.txt, {len(examples):,} answers",
        ["metric", "graphqa", "pycocoevalcap 1.2"],
        [
            (name, f"{scores[name]:.2f}" if name in scores else "not run", f"{theirs:.2f}")
            for name, theirs in peer_scores(predictions, folder).items()
        ],
    )

    with (folder / "qaps.csv").open(encoding="utf-8", newline="") as file:
        natural = [row["answer1"] for row in csv.DictReader(file) if row["set"] == "train"]
    rouge = example_scores(natural, examples)
    print_table(
        "The first gold answers as people typed them, against the tokenised columns",
        ["answers", "with full marks", "rouge_l"],
        [(f"{len(rouge):,}", f"{np.isclose(rouge, 100).mean():.1%}", f"{np.mean(rouge):.2f}")],
    )


def elmo() -> None:
    """The original carries its state along, so only each list's first sentence starts from zero."""
    folder = DATA / "elmo"
    sentences = [texts[0] for texts in json.loads((folder / "sentences.json").read_bytes())]
    encoder = ElmoEncoder(folder)
    encoded = encoder.encode([Tokens(text, text.split(), [], []) for text in sentences])
    errors = []
    for number, vectors in enumerate(encoded):
        with h5py.File(folder / f"lm_embeddings_{number}.hdf5") as file:
            original = np.concatenate(file["0"][()], axis=1)  # [words, channels]
        errors.append(np.abs(vectors[:, -encoder.channels :].numpy() - original).max())
    print_table(
        "The top layer of AllenNLP's toy ELMo, against the original's outputs",
        ["sentences", "words", "largest error"],
        [(len(sentences), sum(map(len, encoded)), f"{max(errors):.1e}")],
    )


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    metrics()
    elmo()
