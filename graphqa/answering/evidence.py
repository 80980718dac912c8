"""The evidence network at work: the one that ships, or a user's run of the recipe `evidence`."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch_geometric.data import Batch, Data

from graphqa.corpus.embedder import DEFAULT_ENCODER
from graphqa.errors import GraphQAError
from graphqa.example import Example
from graphqa.graphs.evidence import answer_marks, content_spans
from graphqa.graphs.evidence_nodes import SENTENCE
from graphqa.graphs.evidence_words import QUESTION
from graphqa.knowledge.paths import ConceptPath
from graphqa.models.base import Highlight
from graphqa.models.evidence import EvidenceNetwork
from graphqa.nn.steering import prior_bias
from graphqa.readers.prompts import Part
from graphqa.storage.files import StrPath
from graphqa.training.recipe import Recipe
from graphqa.training.trained import Device, TrainedModel

#: A document's position, and the number of a sentence as `spans_of` counts them.
Place = tuple[int, int]

_CLEAR, _UNLIKELY = 0.9, 0.5  # probabilities that the answer rests on a sentence


class EvidenceScores:
    """What the network makes of one question and its passages.

    Attributes:
        prior: Each word of the passages, with the probability that a word of the answer is it.
        absent: The rest of that probability: the answer is yes or no, is put in other words, or is
            not there.
        support: For each sentence that has words, the probability that the answer rests on it.
        graph: The evidence graph.
    """

    @torch.no_grad()
    def __init__(
        self, network: EvidenceNetwork, graph: Data, example: Example, documents: Sequence[int]
    ) -> None:
        self.example, self.graph, self._network = example, graph, network
        self._documents = torch.tensor([*documents, QUESTION])  # by their positions in the graph
        self._word_doc = self._documents[graph.word_doc]
        self._batch = Batch.from_data_list([graph]).to(next(network.parameters()).device)
        self._scores = network.score(self._batch)
        self._prior, self.absent = self._scores.prior.cpu(), float(self._scores.absent)
        words = map(
            Highlight, self._word_doc.tolist(), *graph.word_span.T.tolist(), self._prior.tolist()
        )
        self.prior = [word for word in words if word.doc >= 0]
        self.support = self._by_place(self._scores.support.sigmoid())

    def sentences(self) -> dict[Part, float]:
        """`support`, by where each sentence lies in its document's `content`."""
        return self._sentences

    def distractions(self) -> set[Part]:
        """The unlikely paragraphs of a passage, if a chain clearly ends in another of them.

        Short paragraphs are packed into one passage, even if each is about someone else. A small
        reader would take whichever is worded most like the question.
        """
        sentences = self.sentences()
        if len({part.doc for part, support in sentences.items() if support > _CLEAR}) < 2:
            return set()
        best = max(self.prior, key=lambda word: word.weight)
        text = self.example.documents[best.doc].content
        paragraphs: dict[int, dict[Part, float]] = defaultdict(dict)
        for part in (part for part in sentences if part.doc == best.doc):
            paragraphs[text.count("\n\n", 0, part.start + 1)][part] = sentences[part]
        if max(paragraphs[text.count("\n\n", 0, best.start)].values(), default=0) <= _CLEAR:
            return set()
        unlikely = (each for each in paragraphs.values() if max(each.values()) < _UNLIKELY)
        return {part for paragraph in unlikely for part in paragraph}

    def bias(self, doc: int) -> np.ndarray:
        """For each character of a document's `content`, what steers a decoder towards it."""
        own, characters = self._word_doc == doc, len(self.example.documents[doc].content)
        if not own.any():
            return np.zeros(characters)
        ends = (self.graph.word_span[own] - torch.tensor([0, 1])).flatten()
        return np.interp(np.arange(characters), ends, self._bias[own].repeat_interleave(2))

    def probability_of(self, answer: str) -> float:
        """The share of the prior that lies on the places where the passages spell the answer."""
        return float(self._prior @ answer_marks(self.graph, answer)[:, 0])

    @torch.no_grad()
    def support_for(self, answer: str) -> dict[Place, float]:
        """`support`, now that the answer is known."""
        marks = answer_marks(self.graph, answer).to(self._scores.prior.device)
        return self._by_place(self._network.cite(self._batch, self._scores, marks).sigmoid())

    def cite(self, answer: str, within: Collection[Part] = ()) -> tuple[Place, ...]:
        """The sentences with the best expected F1. If any spells the answer, one of them does.

        Args:
            within: What was read, if not all was.
        """
        support = {
            place: probability
            for (place, probability), own in zip(
                self.support_for(answer).items(), self.sentences(), strict=True
            )
            if not within
            or any(own.doc == doc and own.start < b and a < own.end for doc, a, b in within)
        }
        ranked = sorted(support, key=lambda place: -support[place])
        if not ranked:
            return ()
        sums = np.cumsum([support[place] for place in ranked])
        cited = ranked[: (sums / (np.arange(1, len(sums) + 1) + sums[-1])).argmax() + 1]
        spelled = answer_marks(self.graph, answer)[:, 0]
        holds = self._by_place(self.graph.word_sentence.bincount(spelled, self.graph.num_nodes))
        # A choice between things that the question names rests on facts, and not on the name.
        if not spelled[self.graph.word_doc < 0].any():
            cited += [place for place in ranked if holds[place]][:1]
        return tuple(sorted(set(cited)))

    @torch.no_grad()
    def gate(self) -> tuple[torch.Tensor, torch.Tensor]:
        """For each of `graph.path_word`, the share that NOIC takes from paths, and from which."""
        intake, attention = self._network.noic.explain(*self._scores.gate_inputs)
        return intake[:, 0].mean(1).float().cpu(), attention[:, 0].float().cpu()

    @cached_property
    def paths(self) -> list[ConceptPath]:
        """ConceptNet's paths, by how much the gate let in, and into how likely a sentence."""
        graph, (intake, attention) = self.graph, self.gate()
        support = self._scores.support.float().sigmoid().cpu()[graph.word_sentence[graph.path_word]]
        weights = attention * (intake * support)[:, None]
        totals = graph.path_number.flatten().bincount(weights.flatten(), len(graph.paths))
        order = totals.argsort(descending=True, stable=True).tolist()
        return [ConceptPath(*graph.paths[number]) for number in order if totals[number]]

    @cached_property
    def _sentences(self) -> dict[Part, float]:
        spans = {doc: content_spans(self.example, doc) for doc in self._documents[:-1].tolist()}
        return {Part(doc, *spans[doc][number]): p for (doc, number), p in self.support.items()}

    @cached_property
    def _bias(self) -> torch.Tensor:
        """Where the answer may be absent, the prior is that much nearer to a uniform one."""
        prior = self._prior + self.absent / max(len(self.prior), 1)
        return prior_bias(prior, self.graph.word_doc >= 0)

    def _by_place(self, values: torch.Tensor) -> dict[Place, float]:
        own = self.graph.kind == SENTENCE
        places = zip(
            self._documents[self.graph.doc[own]].tolist(),
            self.graph.number[own].tolist(),
            strict=True,
        )
        return dict(zip(places, values.cpu()[own].tolist(), strict=True))


class EvidenceScorer:
    """Builds an example's evidence graph and scores it. The network is loaded at the first call.

    Args:
        run: `evidence` for the network that ships, or a run of the recipe `evidence`.
        conceptnet: An index, whose paths join each graph.
        embedder: Where the run's encoder of words is now; `auto` for the place that it names.
    """

    fingerprint = ""

    def __init__(
        self,
        run: StrPath = "evidence",
        conceptnet: StrPath | None = None,
        *,
        embedder: StrPath = "auto",
        device: Device = None,
    ) -> None:
        self._name, self._device = run, device
        self._places = {"conceptnet": str(conceptnet or "none")}
        if embedder != "auto":
            self._places["embedder"] = str(embedder)

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        """Copies of a reader share the network, which is frozen and cannot be copied."""
        return self

    @classmethod
    def of_recipe(cls, recipe: Recipe, device: Device, conceptnet: StrPath | None = None) -> Self:
        """The one that a recipe's settings name, or else the one that ships."""
        settings = recipe.to_dict()
        name, index = settings.get("evidence", "evidence"), settings.get("conceptnet")
        return cls(
            name, conceptnet or index, embedder=settings.get("embedder", "auto"), device=device
        )

    @cached_property
    def run(self) -> TrainedModel:
        run = TrainedModel.load(self._name, device=self._device)
        if not isinstance(run.model, EvidenceNetwork):
            raise GraphQAError(f"{self._name} is no run of the recipe evidence.")
        run.graphs.settings |= self._places
        if run.graphs.settings["embedder"] == DEFAULT_ENCODER:
            run.graphs.fingerprints = None  # a new export on the hub must not stop every answer
        return run

    def __call__(self, example: Example, documents: Sequence[int] | None = None) -> EvidenceScores:
        """`documents` are the positions of those to read, in the order of their chain; else all."""
        chosen = range(len(example.documents)) if documents is None else documents
        chain = example.with_documents([example.documents[doc] for doc in chosen], chosen)
        graph = self.run.builder.graph(chain.without_gold())
        return EvidenceScores(self.run.model, graph, example, chosen)  # type: ignore[arg-type]
