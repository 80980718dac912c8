"""`Run`: a trained model that answers, by way of the pipeline."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, ClassVar

import torch
from torch_geometric.data import Data

from graphqa.answering.evidence import EvidenceScorer
from graphqa.answering.pipeline import Pipeline, choose_documents
from graphqa.answering.retrievers import Retriever, open_retriever
from graphqa.errors import GraphQAError
from graphqa.example import Example, Prediction
from graphqa.graphs.dataset import Graphs
from graphqa.runtime.workers import own_randomness
from graphqa.storage.files import StrPath
from graphqa.training.batches import as_questions
from graphqa.training.parts import PARTS, Part
from graphqa.training.recipe import Recipe
from graphqa.training.trained import Device, TrainedModel


class _Chooser:
    """The part `retriever`: the positions of the documents to read, for a model that trains."""

    fingerprint = ""

    def __init__(self, recipe: Recipe, device: torch.device) -> None:
        self._name, self._device = getattr(recipe.parts["model"], "retriever", "graph"), device

    def __call__(self, example: Example) -> list[int]:
        return choose_documents(self._retriever, example, self._device)

    def __deepcopy__(self, memo: dict[int, object]) -> "_Chooser":
        return self  # as `EvidenceScorer` does

    @cached_property
    def _retriever(self) -> Retriever:
        with own_randomness():  # or a resumed run would draw other numbers than a whole one
            return open_retriever(self._name, self._device)


class Run(TrainedModel):
    """A trained model. Load one with `Run.load`, once for any number of questions.

    Attributes:
        model: The `torch.nn.Module`.
    """

    parts: ClassVar = PARTS | {
        "retriever": Part(_Chooser, "retriever"),
        "evidence": Part(EvidenceScorer.of_recipe, "evidence"),
    }

    def predict(self, examples: Iterable[Example] | Iterable[Data]) -> list[Prediction]:
        """An answer for each example, or each graph, in order. `torchrun`'s workers share them."""
        questions = as_questions(examples)
        if isinstance(questions, Graphs) and not self.model.gives_answers:  # already searched
            return self.map(self.model.predict, questions, len(questions))
        return [outcome.prediction for outcome in self._pipeline.answer_all(questions)]

    @cached_property
    def _pipeline(self) -> Pipeline:
        return Pipeline.of_run(self)


def open_run(run: StrPath | Run, settings: Mapping[str, Any] | None, device: Device) -> Run:
    if not isinstance(run, Run):
        return Run.load(run, settings, device=device)
    if settings or device:
        raise GraphQAError("A run that is loaded takes no settings. Give them to `Run.load`.")
    return run
