"""A model that scores each node of a question's graph: a retriever, or a finder of entities."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from torch_geometric.data import Batch
from torch_geometric.utils import scatter

from graphqa.example import Example, Prediction
from graphqa.models.base import Model, Statistics
from graphqa.storage.layout import Layout

_EVIDENCE = 5


class Ranking(NamedTuple):
    """The nodes of one graph, best first.

    Attributes:
        probabilities: For each of `nodes`, that the answer rests on it.
        edges: For each of `nodes`, the edge by which it was reached from an earlier one, or -1.
    """

    nodes: list[int]
    probabilities: list[float]
    edges: list[int]


class NodeScorer(Model):
    """Write `score`, and the loss on `y`, the ranking and the predictions come with it.

    On passage graphs it is a retriever. On graphs whose nodes have `names`, those are its answers.
    """

    def __init__(self, settings: Any, layout: Layout, statistics: Statistics) -> None:
        super().__init__(settings, layout, statistics)
        self.gives_answers = "passage" not in layout.channels

    @abstractmethod
    def score(self, batch: Batch) -> Tensor:
        """One logit for each node, `[nodes]`."""

    def forward(self, batch: Batch, examples: Sequence[Example]) -> Tensor:
        logits = self.score(batch).reshape(batch.num_nodes).float()
        losses = binary_cross_entropy_with_logits(logits, batch.y.float(), reduction="none")
        return scatter(losses, batch.batch, dim_size=batch.num_graphs)

    def rank(self, batch: Batch) -> Ranking:
        """Orders the nodes of a batch of one graph. By default it sorts them by `score`."""
        logits, nodes = (
            self.score(batch).reshape(batch.num_nodes).sort(descending=True, stable=True)
        )
        return Ranking(nodes.tolist(), logits.float().sigmoid().tolist(), [-1] * len(nodes))

    def predict(self, batch: Batch, examples: Sequence[Example]) -> list[Prediction]:
        """A retriever's `evidence` is the places of its first five passages in their corpus."""
        predictions = []
        for graph, example in zip(batch.to_data_list(), examples, strict=True):
            if not graph.num_nodes:
                predictions.append(Prediction(example.id, ""))
                continue
            nodes, probabilities, _ = self.rank(Batch.from_data_list([graph]))
            if not self.gives_answers:
                passages = tuple(graph.passage[nodes[:_EVIDENCE]].tolist())
                predictions.append(Prediction(example.id, "", evidence=passages))
                continue
            likely = nodes[: max(sum(probability > 0.5 for probability in probabilities), 1)]
            names = tuple(str(graph.names[node] if "names" in graph else node) for node in likely)
            predictions.append(
                Prediction(example.id, names[0], confidence=probabilities[0], answers=names)
            )
        return predictions

    @classmethod
    def reads_paths(cls, settings: Any) -> bool:
        return False

    @classmethod
    def objection(cls, example: Example, training: bool) -> str:
        if training and not (example.supporting or example.answers):
            return "it names no supporting passages and no answer, so there is nothing to learn."
        return ""
