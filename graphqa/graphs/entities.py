"""The entity graph: a node for each mention, with group ids in place of edges."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any, Literal

import torch
from pydantic import NonNegativeInt
from torch import Tensor
from torch_geometric.data import Data

from graphqa.errors import TooLarge
from graphqa.example import Example, canonical
from graphqa.graphs.builder import GraphBuilder
from graphqa.graphs.place import Place, place_features
from graphqa.graphs.question_graph import Fields, from_fields
from graphqa.graphs.sequence import TokenSequence
from graphqa.graphs.vectors import encode_texts, vector_fields
from graphqa.knowledge.conceptnet import ConceptNet
from graphqa.knowledge.linking import Match
from graphqa.knowledge.paths import Strategy
from graphqa.registry import Settings, register_builder
from graphqa.runtime.workers import autocast
from graphqa.storage.layout import Layout
from graphqa.storage.shards import text_to_tensor
from graphqa.text.glove import GloveEncoder
from graphqa.text.mentions import NameMatcher, NameSpan, find_mentions
from graphqa.text.names import NameFinder, find_names, opening_topic, resolve, title_name
from graphqa.text.spans import first_tokens
from graphqa.text.tags import load_tagger, tag
from graphqa.text.tokens import Tokens, sentence_numbers, stems, tokenize


class EntityGraphSettings(Settings):
    """The settings of `EntityGraphBuilder`. `graphqa recipes bag` lists them."""

    adjustable = frozenset(
        {"encoder", "word_vectors", "conceptnet", "encoder_precision", "store_vectors"}
    )

    encoder: str = "none"
    """Contextual vectors: a hub model, a folder that holds one or that holds ELMo, or none."""
    encoder_precision: Literal["fp32", "bf16"] = "fp32"
    """bf16 is faster where the hardware has it, and changes vectors in the third digit."""
    word_vectors: str = "none"
    """A GloVe file, or none."""
    store_vectors: bool = True
    """If false, fit encodes as it trains, and the store stays small."""
    tags: bool = False
    """Add spaCy's NER and POS tags. Needs en_core_web_sm."""
    entity_graph: bool = True
    """Make a node of each mention of a candidate or, without candidates, of a name."""
    names: NameFinder = "auto"
    """What finds names beside titles: spacy, capitals, or auto for spaCy if it has its model."""
    loose_match: bool = False
    """Let a candidate with no exact mention differ by a plural, a possessive or a hyphen."""
    sequence: bool = False
    """Keep the context as a sequence of tokens, for models that write their answer."""
    max_context_tokens: NonNegativeInt = 0
    """Where that sequence is cut; 0 for nowhere."""
    conceptnet: str = "none"
    """An index to select commonsense paths from, or none."""
    match: Match = "exact"
    """Which words are concepts: single tokens as written, or phrases and inflected forms too."""
    strategy: Strategy = "paths"
    """The paper's selection of paths, or one of the two it is compared with."""
    max_paths: NonNegativeInt = 0
    """How many of a question's paths are listed, the best first; 0 for all."""
    concept_vectors: bool = False
    """Give the concepts of those paths their pretrained vectors, so that none is unknown."""


@register_builder("entities")
class EntityGraphBuilder(GraphBuilder):
    """Builds the graphs of `bag`, `noic` and `reader`. Override `graph` to add to them."""

    settings_type = EntityGraphSettings
    half_precision = frozenset({"x", "query_x", "context_x", "concept_vector", "place"})

    def __init__(self, settings: Any, **options: Any) -> None:
        # A run finds names as its training graphs did, whatever is installed by then.
        super().__init__(settings.model_copy(update={"names": resolve(settings.names)}), **options)
        if settings.tags:
            load_tagger()  # fails now rather than after the slow parts
        self._conceptnet, self._glove, encoder = None, None, None
        if settings.conceptnet != "none":
            self._conceptnet = self.record("conceptnet", ConceptNet.load(settings.conceptnet))
        if settings.word_vectors != "none":
            self._glove = self.record("word_vectors", GloveEncoder(settings.word_vectors))
        if settings.encoder != "none":
            encoder = self.load_encoder()
        self._encoders = [own for own in (self._glove, encoder) if own]
        self._gives_concept_vectors = bool(
            settings.concept_vectors and self._conceptnet and self._encoders
        )
        self._prepared: dict[int, tuple[Example, Fields | TooLarge]] = {}
        self._vectors: Fields | None = None
        self._concepts: Fields = {}
        self.layout = Layout(
            word_channels=self._glove.channels if self._glove else 0,
            contextual_channels=encoder.channels if encoder else 0,
            contextual_layers=encoder.layers if encoder else 0,
            tags=settings.tags,
            entity_graph=settings.entity_graph,
            place_features=Place._fields,
            sequence=settings.sequence,
            concept_relations=self._conceptnet.relations if self._conceptnet else (),
        )

    def prepare(self, examples: Sequence[Example]) -> None:
        self._prepare(examples, vectors=True)

    def graph(self, example: Example) -> Data:
        if id(example) not in self._prepared:
            self.prepare([example])
        _, fields = self._prepared[id(example)]
        if isinstance(fields, TooLarge):
            raise fields
        if self._vectors is None:
            return from_fields(fields)
        graph = from_fields(fields | vector_fields(example, fields, self._vectors))
        self._add_concept_vectors(graph, self._concepts)
        return graph

    def prepare_to_store(self, examples: Sequence[Example]) -> None:
        if self.settings.store_vectors:
            self.prepare(examples)
        else:
            self._prepare(examples, vectors=False)

    def completed(self, graphs: list[Data], examples: Sequence[Example]) -> list[Data]:
        pairs = list(zip(examples, graphs, strict=True))
        vectors = self._encode(pairs, _tokenize_all(examples))
        concepts = self._encode_concepts(graphs)
        for example, graph in pairs:
            graph.update({n: v.float() for n, v in vector_fields(example, graph, vectors).items()})
            self._add_concept_vectors(graph, concepts)
        return graphs

    def name_vectors(self, names: Sequence[str]) -> Tensor:
        """Of words or concepts that stand in no text: GloVe's vector, and then the encoder's."""
        with autocast(self.device, self.settings.encoder_precision):
            parts = [encoder.name_vectors(names) for encoder in self._encoders]
        return torch.cat([torch.empty(len(names), 0), *parts], dim=1)

    def _encode_concepts(self, graphs: Iterable[Data]) -> Fields:
        if not self._gives_concept_vectors:
            return {}
        names = sorted({name for graph in graphs for name in graph.concepts})
        return dict(zip(names, self.name_vectors(names).half(), strict=True))

    def _add_concept_vectors(self, graph: Data, vectors: Fields) -> None:
        if self._gives_concept_vectors:
            nothing = torch.empty(0, self.layout.word_channels + self.layout.contextual_channels)
            graph.concept_vector = torch.vstack([nothing, *(vectors[n] for n in graph.concepts)])

    def _prepare(self, examples: Sequence[Example], vectors: bool) -> None:
        """A text that repeats is tokenised, tagged and encoded once."""
        self._prepared, self._vectors = {}, None
        tokens = self._tokens = _tokenize_all(examples)
        if self.settings.tags:
            self._tags = dict(zip(tokens, tag([*tokens.values()]), strict=True))
        named = {text: tokens[text] for e in examples if self._needs_names(e) for text in _texts(e)}
        names = find_names([*named.values()], self.settings.names) if named else []
        self._names = dict(zip(named, names, strict=True))
        subgraphs = self._subgraphs(examples)
        for example, subgraph in zip(examples, subgraphs, strict=True):
            try:
                self._prepared[id(example)] = example, self._fields(example, subgraph)
            except TooLarge as error:
                self._prepared[id(example)] = example, error
        if vectors:
            built = [(e, own) for e, own in self._prepared.values() if isinstance(own, dict)]
            self._vectors = self._encode(built, tokens)
            self._concepts = self._encode_concepts(subgraphs)

    def _encode(self, graphs: list[tuple[Example, Any]], tokens: Mapping[str, Tokens]) -> Fields:
        with autocast(self.device, self.settings.encoder_precision):
            vectors = encode_texts(self._encoders, graphs, tokens)
        if self._glove:
            self.counts["unknown_words"] += self._glove.unknown_words
            self._glove.unknown_words = 0
        return vectors

    def _subgraphs(self, examples: Sequence[Example]) -> list[Any]:
        if self._conceptnet is None:
            return [None] * len(examples)
        tokens, settings = self._tokens, self.settings
        groups = (
            ([tokens[e.question] for e in group], [tokens[d.content] for d in documents])
            for documents, group in groupby(examples, key=lambda example: example.documents)
        )
        found = self._conceptnet.subgraphs(
            groups, match=settings.match, strategy=settings.strategy, jobs=self.jobs
        )
        return [subgraph for group in found for subgraph in group]

    def _fields(self, example: Example, subgraph: Data | None) -> Fields:
        settings = self.settings
        question, *documents = (self._tokens[text] for text in _texts(example))
        fields = self._entities(example, question, documents)
        fields["query_length"] = torch.tensor([len(question)])
        if settings.tags:
            fields |= self._tag_fields(example, fields)
        if subgraph is not None:
            fields |= _concept_fields(subgraph, documents, settings.max_paths)
            self.counts["paths_cut"] += len(subgraph.path_score) - len(fields["path_score"])
        if settings.sequence:
            sequence = TokenSequence(example, documents, settings.max_context_tokens)
            fields |= sequence.fields(question)
            fields["position"] = sequence.locate(fields["doc"], fields["token_span"])
            if subgraph is not None:
                places = fields["place_doc"], fields["place_token_span"]
                fields["place_position"] = sequence.locate(*places)
            if sequence.cut_tokens:
                self.counts.update(contexts_cut=1, tokens_cut=sequence.cut_tokens)
        return fields

    def _needs_names(self, example: Example) -> bool:
        return self.settings.entity_graph and not example.candidates

    def _entities(self, example: Example, question: Tokens, documents: list[Tokens]) -> Fields:
        names: Sequence[str] = []
        mentions: list[NameSpan] = []
        if self._needs_names(example):
            found = (name for text in _texts(example) for name in self._names[text])
            names, mentions = _named_entities(example, documents, found)
        elif self.settings.entity_graph:
            names = example.choices
            mentions = find_mentions(names, documents, loose=self.settings.loose_match)
        anchors = {mention.entity for mention in NameMatcher(names).find([question])}
        return _mention_fields(documents, mentions) | {
            "anchor": torch.tensor([m.entity in anchors for m in mentions], dtype=torch.long),
            "place": place_features(example, question, documents, mentions),
            "num_choices": torch.tensor([len(example.choices)]),
        }

    def _tag_fields(self, example: Example, fields: Fields) -> Fields:
        question, *documents = (self._tags[text] for text in _texts(example))
        firsts = zip(fields["doc"].tolist(), fields["token_span"][:, 0].tolist(), strict=True)
        nodes = [documents[doc][start] for doc, start in firsts]
        return {
            "tags": torch.tensor(nodes, dtype=torch.long).view(-1, 2),
            "query_tags": torch.tensor(question, dtype=torch.long).view(-1, 2),
        }

    def tally(self, example: Example, graph: Data) -> None:
        super().tally(example, graph)
        if self.settings.entity_graph and example.candidates:
            mentioned = set(graph.entity.tolist())
            self.counts["candidates_without_mention"] += len(example.choices) - len(mentioned)
            self.counts["answers_without_mention"] += int(graph.y[0]) not in {-1, *mentioned}
        if "path_score" in graph:
            paths = len(graph.path_score)
            self.counts.update(paths=paths, examples_without_path=int(paths == 0))

    def why_empty(self, example: Example, graph: Data) -> str:
        if not any(document.content.strip() for document in example.documents):
            return "they have no documents (the recipes commonsense and kgqa need none)"
        only_nodes = self.settings.entity_graph and not self.settings.sequence
        return "their documents mention no entity" if only_nodes and not graph.num_nodes else ""


def _texts(example: Example) -> list[str]:
    return [example.question, *(document.content for document in example.documents)]


def _tokenize_all(examples: Iterable[Example]) -> dict[str, Tokens]:
    texts = (text for example in examples for text in _texts(example))
    return {text: tokenize(text) for text in dict.fromkeys(texts)}


def _named_entities(
    example: Example, documents: Sequence[Tokens], found: Iterable[str]
) -> tuple[list[str], list[NameSpan]]:
    """The names that were found and the documents' topics, canonical and sorted, and where."""
    topics = [
        canonical(title_name(document.title) if document.title else opening_topic(tokens))
        for document, tokens in zip(example.documents, documents, strict=True)
    ]
    names = sorted({*map(canonical, found), *(topic for topic in topics if stems(topic.split()))})
    # `Home` may be a title, but `home` in a sentence is not that entity.
    return names, [
        mention
        for mention in NameMatcher(names).find(documents)
        if mention.end - mention.start > 1
        or not documents[mention.doc].words[mention.start].islower()
        or names[mention.entity] == topics[mention.doc]
    ]


def _mention_fields(documents: Sequence[Tokens], mentions: Sequence[NameSpan]) -> Fields:
    sentences = sentence_numbers(documents) if mentions else []
    rows = [
        (doc, start, end, entity, sentences[doc][start], text.starts[start], text.ends[end - 1])
        for doc, start, end, entity in mentions
        for text in [documents[doc]]
    ]
    table = torch.tensor(rows, dtype=torch.int).view(-1, 7)
    return {
        "doc": table[:, 0],
        "token_span": table[:, 1:3],
        "entity": table[:, 3],
        "sentence": table[:, 4],
        "span": table[:, 5:],
    }


def _concept_fields(subgraph: Data, documents: Sequence[Tokens], max_paths: int) -> Fields:
    listed = slice(max_paths or None)
    token_span = subgraph.place_tokens - first_tokens(documents)[subgraph.place_document, None]
    return {
        "concepts": text_to_tensor("\n".join(subgraph.concepts)),
        "concept_x": subgraph.x,
        "concept_edge_index": subgraph.edge_index.T,
        "concept_edge_type": subgraph.edge_type,
        "num_concepts": torch.tensor([subgraph.num_nodes]),
        "path_concept": subgraph.path_index.T[listed],
        "path_type": subgraph.path_type[listed],
        "path_score": subgraph.path_score[listed],
        "num_paths": torch.tensor([len(subgraph.path_score[listed])]),
        "num_places": torch.tensor([len(token_span)]),
        "place_concept": subgraph.place_index,
        "place_doc": subgraph.place_document,
        "place_token_span": token_span,
    }
