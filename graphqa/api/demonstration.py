"""The whole way in a minute or two: generate, build, fit, evaluate, explain."""

import json
import logging
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from graphqa.api.building import build_graphs
from graphqa.api.fitting import fit
from graphqa.api.predicting import evaluate
from graphqa.datasets.generated import party_examples
from graphqa.errors import GraphQAError
from graphqa.explain.explanation import explain
from graphqa.explain.page import render
from graphqa.graphs.dataset import GraphDataset
from graphqa.storage.files import StrPath
from graphqa.training.trained import Device

logger = logging.getLogger(__name__)

_SIZES = {"train": 400, "test": 100}
# The place features know chains of documents too. Here the R-GCN must find them by itself.
_SETTINGS = {
    "use_document_hops": False,
    "use_prior": False,
    "edge_types": 2,
    "vector_scale": 1.0,
    "vector_dropout": 0.1,
    "dropout": 0.1,
    "weight_decay": 0.1,
    "epochs": 12,
    "halve_every": 6,
    "patience": 0,
}


def demo(
    out: StrPath | None = None, *, settings: Mapping[str, Any] | None = None, device: Device = None
) -> dict[str, Any]:
    """Trains `bag` on a generated set, with its graph and without, and explains one answer.

    Args:
        out: A new folder in which to keep the data, the graphs, the runs and a page.
        settings: Changes to the recipe.
    """
    if out is not None and Path(out).exists() and any(Path(out).iterdir()):
        raise GraphQAError(f"{out} is not empty. Choose another --out.")
    with TemporaryDirectory() if out is None else nullcontext(out) as name:
        folder = Path(name)
        folder.mkdir(parents=True, exist_ok=True)
        for seed, (part, size) in enumerate(_SIZES.items()):
            logger.info("Building the graphs of %d generated %s questions.", size, part)
            data = folder / f"{part}.jsonl"
            data.write_text("".join(json.dumps(e) + "\n" for e in party_examples(size, seed)))
            build_graphs(
                data, folder / part, settings={**_SETTINGS, **(settings or {})}, device=device
            )
        logger.info("Fitting with the graph.")
        run = fit(folder / "train", folder / "run", device=device)
        logger.info("Fitting with the graph off.")
        blind = fit(folder / "train", folder / "run-no-graph", settings={"hops": 0}, device=device)

        example = GraphDataset(folder / "test").example(0)
        explanation = explain(run, example)
        (folder / "answer.html").write_text(render(explanation), encoding="utf-8")
        return {
            **evaluate(run, folder / "test"),
            "accuracy_without_graph": evaluate(blind, folder / "test")["accuracy"],
            "chance": 100 / len(example.candidates),
            "question": example.question,
            "answer": explanation.prediction.answer,
            "gold": example.answers[0],
            "evidence": [example.documents[doc].content for doc in explanation.chain],
        }
