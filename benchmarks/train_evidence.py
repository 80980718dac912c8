"""Trains the evidence network that ships: `python -m benchmarks.train_evidence`."""

import json
import shutil
from functools import cache
from pathlib import Path

import graphqa
from benchmarks.common import WORK, built, conceptnet_index, fitted
from benchmarks.evidence_data import questions
from graphqa import Example, GraphDataset
from graphqa.storage.formats import WEIGHTS
from graphqa.training.trained import SHIPPED

FOLDER = WORK / "evidence"
DRILLS = ("decoyed", "priced")
SECOND_STAGE = {"epochs": 2, "halve_every": 1, "holdout": 0, "learning_rate": 3e-3}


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
def store(part: str) -> Path:
    options = {"recipe": "evidence", "format": "chains", "conceptnet": conceptnet_index()}
    return built(f"evidence-{part}", question_file(part), **options)


@cache
def graphs(drills: bool, every: int) -> GraphDataset:
    """With or without the drills, and one in so many of the other training questions."""
    whole = GraphDataset(store("train"), edges=False)
    is_drill = [whole.example(at).id.startswith(DRILLS) for at in range(len(whole))]
    return whole[[at for at, yes in enumerate(is_drill) if (drills if yes else at % every == 0)]]


@cache
def first_stage() -> Path:
    return fitted("evidence", graphs(False, 1), valid=store("held"), seed=0)


def trained() -> Path:
    """First without the drills, and then on those among a third of the other questions."""
    return fitted("evidence", graphs(True, 3), init=first_stage(), settings=SECOND_STAGE)


def ablated(seed: int, edges: bool = True) -> Path:
    """A second stage that is short enough to be run many times."""
    settings = SECOND_STAGE | {"epochs": 1, "edges": edges}
    return fitted("evidence", graphs(True, 8), init=first_stage(), seed=seed, settings=settings)


def ship(run: Path) -> None:
    """Without the place of the index that it was trained with."""
    manifest = json.loads((run / "run.json").read_text())
    manifest["recipe"]["graphs.conceptnet"] = manifest["graphs"]["settings"]["conceptnet"] = "none"
    shutil.copy(run / WEIGHTS, SHIPPED["evidence"])
    (SHIPPED["evidence"] / "run.json").write_text(json.dumps(manifest) + "\n")


if __name__ == "__main__":
    ship(trained())
