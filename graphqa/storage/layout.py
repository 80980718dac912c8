"""What a store's graphs hold, as builders record it and as models read it."""

from pydantic import BaseModel, ConfigDict

#: The entity graph's edge types, for `CliqueEdges`: within, cross and complement.
ENTITY_EDGES = (
    {"same": ["doc"]},
    {"same": ["entity"], "different": ["doc"]},
    {"different": ["doc", "entity"]},
)


class Layout(BaseModel):
    """What a model must know of its graphs to size itself.

    Attributes:
        channels: For each tensor of a graph, such as `x`, the size of its second axis, or 1.
        feature_names: Of a passage graph, the names of each field's columns and of the edge types.
        word_channels, contextual_channels, contextual_layers: A word's vector is its static
            vector and then each layer of the encoder.
        tags, entity_graph, sequence: Whether the graphs were built with that setting.
        place_features: The columns of `place`.
        concept_relations: The name of each edge type of the knowledge graph.
    """

    model_config = ConfigDict(frozen=True)

    channels: dict[str, int] = {}
    feature_names: dict[str, list[str]] = {}
    word_channels: int = 0
    contextual_channels: int = 0
    contextual_layers: int = 0
    tags: bool = False
    entity_graph: bool = False
    place_features: tuple[str, ...] = ()
    sequence: bool = False
    concept_relations: tuple[str, ...] = ()
