"""For a question without documents: its choices, its concepts, and the neighbours between them."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor
from torch.nn.functional import normalize
from torch_geometric.data import Data

from graphqa.errors import GraphQAError
from graphqa.example import Example
from graphqa.graphs.builder import GraphBuilder
from graphqa.knowledge.graph import KnowledgeGraph
from graphqa.knowledge.grounding import RESEMBLES, SAME, Grounder, Links, Neighbours
from graphqa.registry import Settings, register_builder
from graphqa.runtime.workers import autocast
from graphqa.storage.layout import Layout

_CHOICES_REMEMBERED = 50_000  # the same ones come back in question after question


class CommonsenseGraphSettings(Settings):
    adjustable = frozenset({"encoder", "knowledge", "encoder_precision"})

    knowledge: str = "none"
    """An index of ConceptNet, or of your own triples."""
    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    """Gives questions, choices and concepts their vectors: a hub model, or a folder."""
    encoder_precision: Literal["fp32", "bf16"] = "fp32"
    """bf16 is faster where the hardware has it, and changes vectors in the third digit."""
    max_concepts: PositiveInt = 12
    """How many of a question's concepts are kept, those most like the whole question first."""
    max_bridges: NonNegativeInt = 2
    """How many neighbours that it shares with those concepts each choice keeps."""


class _Question(NamedTuple):
    words: np.ndarray  # [words, channels], each of length 1
    vector: np.ndarray
    concepts: np.ndarray


class _Choice(NamedTuple):
    vector: np.ndarray
    neighbours: Neighbours


@register_builder("commonsense")
class CommonsenseBuilder(GraphBuilder):
    """The nodes are the choices, then the question's concepts, then each choice's neighbours.

    Each neighbour has an edge to its choice and one to a concept, so the subgraphs of two choices
    meet only at the concepts. A choice's own features owe nothing to the knowledge graph.
    """

    settings_type = CommonsenseGraphSettings
    half_precision = frozenset({"x", "query_x"})

    def __init__(self, settings: Any, **options: Any) -> None:
        super().__init__(settings, **options)
        if settings.knowledge == "none":
            raise GraphQAError(
                "This recipe needs a knowledge graph. Pass --knowledge with a folder that "
                "`graphqa index-conceptnet` or `graphqa index-triples` wrote."
            )
        if settings.encoder == "none":
            raise GraphQAError("This recipe compares vectors. Name an encoder: --set encoder=NAME.")
        knowledge = self.record("knowledge", KnowledgeGraph.load(settings.knowledge))
        self.fingerprints["knowledge"] = knowledge.index.entity_fingerprint
        self._encoder = self.load_encoder()
        self._grounder = Grounder(knowledge, self.name_vectors, self._encoder.channels)
        self._questions: dict[str, _Question] = {}
        self._choices: dict[str, _Choice] = {}
        self.layout = Layout(
            contextual_channels=self._encoder.channels,
            contextual_layers=1,
            concept_relations=self._grounder.relations,
        )

    def prepare(self, examples: Sequence[Example]) -> None:
        questions = [*dict.fromkeys(example.question for example in examples)]
        if len(self._choices) > _CHOICES_REMEMBERED:
            self._choices = {}
        spelled = dict.fromkeys(name for e in examples for name in e.spelled_choices)
        choices = [name for name in spelled if name not in self._choices]
        concepts = self._grounder.concepts(questions)
        around = self._grounder.neighbours(choices, self.counts)
        with autocast(self.device, self.settings.encoder_precision):
            self._grounder.load_vectors([*concepts, *(found.entities for found in around)])
            asked, offered = map(self._encoder.word_vectors, (questions, choices))
        self._questions = {
            text: _Question(normalize(words).numpy(), _direction(words), named)
            for text, words, named in zip(questions, asked, concepts, strict=True)
        }
        self._choices |= {
            text: _Choice(_direction(words), found)
            for text, words, found in zip(choices, offered, around, strict=True)
        }

    def graph(self, example: Example) -> Data:
        spelled, grounder = example.spelled_choices, self._grounder
        if example.question not in self._questions or not self._choices.keys() >= {*spelled}:
            self.prepare([example])
        question, choices = self._questions[example.question], [self._choices[c] for c in spelled]
        concepts = self._salient_concepts(question)
        links = [grounder.links(c.neighbours, concepts, self.settings.max_bridges) for c in choices]

        # From here on, an array has a row for each link of any choice.
        choice = np.arange(len(choices)).repeat([len(found.step) for found in links])
        link = Links(*_joined(links, len(Links._fields)))
        steps = [
            [column[found.step] for column in c.neighbours[:3]]
            for c, found in zip(choices, links, strict=True)
        ]
        neighbours, sources, types = _joined(steps, 3)

        entities = np.append(concepts, neighbours)
        x = np.vstack([*(c.vector for c in choices), grounder.vectors(entities)])
        sizes = [len(choices), len(concepts), len(neighbours)]
        choice_x, concept_x, neighbour_x = np.split(x, np.cumsum(sizes[:2]))
        concept_features = np.column_stack(
            [concept_x @ question.vector, np.log1p(grounder.degrees(concepts))]
        )
        reach = np.array([(len(c.neighbours.entities), c.neighbours.is_whole) for c in choices])
        neighbour_features = np.column_stack(
            [
                neighbour_x @ question.vector,
                np.log1p(grounder.degrees(neighbours)),
                concept_features[link.concept],
                np.log1p(reach.reshape(-1, 2)[choice]),
                (choice_x[choice] * neighbour_x).sum(1),
                (choice_x[choice] * concept_x[link.concept]).sum(1),
                *_strengths(link),
            ]
        )
        features = [_choice_features(choice_x, question), concept_features, neighbour_features]
        width = neighbour_features.shape[1]

        nodes = len(choices) + len(concepts) + np.arange(len(neighbours))
        edges = np.array([np.append(choice, nodes), np.append(nodes, len(choices) + link.concept)])
        forward = np.append(types, link.onward_type)
        arrays = {
            "x": x,
            "role": np.arange(3).repeat(sizes),
            "choice": np.concatenate([np.arange(len(choices)), np.full(len(concepts), -1), choice]),
            "features": np.vstack([np.pad(f, [(0, 0), (0, width - f.shape[1])]) for f in features]),
            "edge_index": np.hstack([edges, edges[::-1]]),
            "edge_type": np.append(forward, forward ^ (forward > RESEMBLES)),
            "query_x": question.words,
            "query_length": np.array([len(question.words)]),
            "num_choices": np.array([len(choices)]),
        }
        return Data(
            **{name: _tensor(array) for name, array in arrays.items()},
            names=[*spelled, *grounder.names(entities)],
            triples=self._triples(sources, types, neighbours),
            num_nodes=len(x),
        )

    def name_vectors(self, names: list[str]) -> np.ndarray:
        return normalize(self._encoder.name_vectors(names)).numpy()

    def _salient_concepts(self, question: _Question) -> np.ndarray:
        salience = self._grounder.vectors(question.concepts) @ question.vector
        kept = np.argsort(-salience, kind="stable")[: self.settings.max_concepts]
        self.counts["concepts past max_concepts were left out"] += len(salience) - len(kept)
        return question.concepts[np.sort(kept)]

    def _triples(self, sources: np.ndarray, types: np.ndarray, targets: np.ndarray) -> list[Any]:
        """Steps as the graph states them, head first."""
        names, relations = self._grounder.names, self._grounder.relations
        return [
            [target, relations[type - 1], source] if type % 2 else [source, relations[type], target]
            for source, type, target in zip(names(sources), types, names(targets), strict=True)
        ]

    def tally(self, example: Example, graph: Data) -> None:
        super().tally(example, graph)
        linked = len({*graph.choice[len(example.choices) :].tolist()} - {-1})
        self.counts["candidates have no link to their question"] += len(example.choices) - linked
        self.counts["documents were not read"] += len(example.documents)

    def why_empty(self, example: Example, graph: Data) -> str:
        if not example.candidates:
            return "they have no candidates to choose from"
        if not len(self._questions[example.question].concepts):
            return "their questions name nothing that the knowledge graph holds"
        return "" if graph.num_edges else "the knowledge graph holds none of their candidates"


def _choice_features(choices: np.ndarray, question: _Question) -> np.ndarray:
    """Cosines with the question, with its words and with the other choices."""
    words, total = choices @ question.words.T, choices.sum(0)
    others = (choices @ total - 1) / max(len(choices) - 1, 1)
    return np.column_stack([choices @ question.vector, others, words.max(1), words.mean(1)])


def _strengths(links: Links) -> list[np.ndarray]:
    """How close each link is, and how close those of all choices to the same concept are."""
    strengths = [links.cosine, links.typical_cosine, links.shared, links.onward_type == SAME]
    rivals = np.bincount(links.concept)[links.concept]
    means = [np.bincount(links.concept, column)[links.concept] / rivals for column in strengths]
    return [*strengths, *means, links.onward_type > RESEMBLES]


def _joined(tables: Sequence[Sequence[np.ndarray]], columns: int) -> list[np.ndarray]:
    nothing = [np.empty(0, np.int64)] * columns
    return [np.concatenate(column) for column in zip(nothing, *tables, strict=True)]


def _direction(words: Tensor) -> np.ndarray:
    return normalize(words.sum(0), dim=0).numpy()


def _tensor(array: np.ndarray) -> Tensor:
    return torch.from_numpy(array.astype(np.float32 if array.dtype.kind == "f" else np.int64))
