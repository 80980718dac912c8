"""Trains the evidence network that ships: `python -m benchmarks.train_evidence`."""

import json
import shutil
from functools import cache
from pathlib import Path

import graphqa
from benchmarks.common import WORK, built, conceptnet_index, fitted
from benchmarks.evidence_data import questions
from graphqa import Example
from graphqa.storage.formats import WEIGHTS
from graphqa.training.trained import SHIPPED

FOLDER = WORK / "evidence"


@graphqa.register_format("chains")
class Chain(graphqa.Format):
    """An example with all its labels, which no one published format has room for."""

    example: Example

    def to_example(self, id: str) -> Example:
        return self.example


def question_file(part: str) -> Path:
    """The file of the questions to `train` on, or of those that are `held` out."""
    if not (FOLDER / f"{part}.jsonl").exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        for name, kinds in zip(("train", "held"), questions(), strict=True):
            examples = [
                example.model_copy(update={"id": f"{kind} {number}"})
                for kind, own in kinds.items()
                for number, example in enumerate(own)
            ]
            lines = (json.dumps({"id": e.id, "example": e.model_dump()}) for e in examples)
            (FOLDER / f"{name}.jsonl").write_text("\n".join(lines))
    return FOLDER / f"{part}.jsonl"


@cache
def store() -> Path:
    options = {"recipe": "evidence", "format": "chains", "conceptnet": conceptnet_index()}
    return built("evidence-train", question_file("train"), **options)


def trained(seed: int = 0, edges: bool = True) -> Path:
    """Its last epoch is kept. By then the held-out loss is flat, and the prior still improves."""
    return fitted("evidence", store(), seed=seed, settings={"edges": edges, "holdout": 0})


def ship(run: Path) -> None:
    """Without the place of the index that it was trained with."""
    manifest = json.loads((run / "run.json").read_text())
    manifest["recipe"]["graphs.conceptnet"] = manifest["graphs"]["settings"]["conceptnet"] = "none"
    shutil.copy(run / WEIGHTS, SHIPPED["evidence"])
    (SHIPPED["evidence"] / "run.json").write_text(json.dumps(manifest) + "\n")


if __name__ == "__main__":
    ship(trained())
