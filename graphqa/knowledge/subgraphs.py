"""A question's paths as a PyG graph."""

from itertools import pairwise

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch_geometric.data import Data

from graphqa.knowledge.path_search import MAX_PATH_CONCEPTS
from graphqa.knowledge.paths import SelectedPaths

_QUESTION, _CONTEXT, _OUTSIDE = _ROLES = range(3)


def to_data(selection: SelectedPaths) -> Data:
    """One node for each concept on a path. `ConceptNet.subgraph` lists the fields."""
    node_of = {concept: node for node, concept in enumerate(selection.names)}
    scores = [0.0] * len(node_of)
    edges, path_nodes, path_types = set(), [], []
    for concepts, edge_types, score in selection.paths:
        nodes = [node_of[concept] for concept in concepts]
        for node in nodes:
            scores[node] = max(scores[node], score)
        for (source, target), edge_type in zip(pairwise(nodes), edge_types, strict=True):
            edges |= {(source, target, edge_type), (target, source, edge_type ^ 1)}
        # PyG shifts `path_index` when it batches, and would turn a -1 into another graph's node.
        padding = MAX_PATH_CONCEPTS - len(nodes)
        path_nodes.append(nodes + nodes[-1:] * padding)
        path_types.append(edge_types + [-1] * padding)

    roots, places_of = set(selection.roots), selection.context.places
    roles = [
        _QUESTION if concept in roots else _CONTEXT if concept in places_of else _OUTSIDE
        for concept in node_of
    ]
    features = np.column_stack([np.eye(len(_ROLES))[roles], scores])
    edge_table = _table(sorted(edges), 3)
    places = _table([(node_of[c], *place) for c in node_of for place in places_of.get(c, [])], 6)
    return Data(
        x=_floats(features),
        edge_index=_longs(edge_table[:, :2].T),
        edge_type=_longs(edge_table[:, 2]),
        concepts=list(selection.names.values()),
        concept_id=_longs(list(node_of)),
        role=_longs(roles),
        score=_floats(scores),
        path_index=_longs(_table(path_nodes, MAX_PATH_CONCEPTS).T),
        path_type=_longs(_table(path_types, MAX_PATH_CONCEPTS - 1)),
        path_length=_longs([len(path.concepts) for path in selection.paths]),
        path_score=_floats([path.score for path in selection.paths]),
        place_index=_longs(places[:, 0]),
        place_document=_longs(places[:, 1]),
        place_tokens=_longs(places[:, 2:4]),
        place_characters=_longs(places[:, 4:6]),
    )


def _table(rows: ArrayLike, width: int) -> np.ndarray:
    """Keeps its width even with no rows."""
    return np.array(rows, np.int64).reshape(-1, width)


def _longs(values: ArrayLike) -> torch.Tensor:
    return torch.from_numpy(np.array(values, np.int64, order="C"))


def _floats(values: ArrayLike) -> torch.Tensor:
    return torch.from_numpy(np.array(values, np.float32))
