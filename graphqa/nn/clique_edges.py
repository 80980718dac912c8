"""From the names of a graph's fields to relations, or to edge lists for PyG's own layers."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.transforms import BaseTransform

from graphqa.nn.clique_relation import CliqueRelation

EdgeType = tuple[str, str, str]
Names = Mapping[str, Sequence[str]]

_OF_EDGES = ("edge_attr", "edge_weight", "adj", "adj_t")  # whatever their length
_NOT_OF_EDGES = ("edge_label", "edge_label_index", "edge_label_time", "ptr")


class CliqueEdges(BaseTransform):
    """Sets `edge_index` and `edge_type` of any `Data` or `Batch` from its nodes' group ids.

    Edges that the graph had are replaced. Their `edge_attr` and other fields would describe the
    wrong edges, so they are left out of the result, with a warning.

    Args:
        relations: For each edge type in turn, the names of the fields that its two ends have the
            `same` and those that they have `different`. An id of -1 agrees with no other, and
            graphs of a batch are never joined. For `HeteroData`, a dictionary from each
            `(source, name, target)` to the same.

    Example:
        >>> shelf, chain = {"same": "shop"}, {"same": "brand", "different": "shop"}
        >>> data = Data(shop=torch.tensor([0, 0, 1]), brand=torch.tensor([3, 4, 3]), num_nodes=3)
        >>> CliqueEdges([shelf, chain])(data).edge_type
        tensor([0, 0, 1, 1])
    """

    def __init__(self, relations: Sequence[Names] | Names | Mapping[EdgeType, Names]) -> None:
        given: Any = relations
        self._edge_types: list[Any] = []
        if isinstance(given, Mapping):
            self._edge_types = [key for key in given if isinstance(key, tuple)]
            given = given.values() if len(self._edge_types) == len(given) else [given]
        self._names = [_checked(names) for names in given]

    def relations(self, data: Data | HeteroData) -> Any:
        """The same edge types as cliques, for the clique layers.

        Returns a list for a `Data` or for one node type, such as `data["paper"]`, and a dictionary
        by edge type for a `HeteroData`.
        """
        if isinstance(data, HeteroData) != bool(self._edge_types):
            raise ValueError(
                "HeteroData, and nothing else, needs edge types by name: "
                "CliqueEdges({('paper', 'meets', 'paper'): {'same': 'venue'}})"
            )
        if not self._edge_types:
            return [_relation(names, [data]) for names in self._names]
        relations = {}
        for edge_type, names in zip(self._edge_types, self._names, strict=True):
            ends = dict.fromkeys((edge_type[0], edge_type[-1]))
            if unknown := ends.keys() - data.node_types:
                raise ValueError(f"Expected node types among {data.node_types}, got {unknown}")
            relations[edge_type] = _relation(names, [data[end] for end in ends])
        return relations

    def forward(self, data: Data | HeteroData) -> Data | HeteroData:
        relations = self.relations(data)
        if self._edge_types:
            for edge_type, relation in relations.items():
                _replace_edges(data, data[edge_type], edge_index=relation.edge_index())
            return data
        edges = [relation.edge_index() for relation in relations]
        types = [torch.full_like(own[0], number) for number, own in enumerate(edges)]
        edge_index, edge_type = torch.cat(edges, dim=1), torch.cat(types)
        _replace_edges(data, data.stores[0], edge_index=edge_index, edge_type=edge_type)
        return data


def _checked(names: Any) -> dict[str, list[str]]:
    if not isinstance(names, Mapping) or not names or names.keys() - {"same", "different"}:
        raise ValueError(f"Expected the keys 'same' and 'different', got {names!r}")
    fields = {role: names.get(role, ()) for role in ("same", "different")}
    return {role: [own] if isinstance(own, str) else [*own] for role, own in fields.items()}


def _relation(names: dict[str, list[str]], ends: list[Any]) -> CliqueRelation:
    def key(name: str) -> Any:
        return _ids(ends[0], name) if len(ends) == 1 else tuple(_ids(end, name) for end in ends)

    graph = ["batch"] if getattr(ends[0], "batch", None) is not None else []
    return CliqueRelation([*map(key, graph + names["same"])], [*map(key, names["different"])])


def _ids(nodes: Any, name: str) -> Tensor:
    if name not in nodes:
        raise ValueError(f"Expected a field {name!r} of group ids, got {sorted(nodes.keys())}")
    ids, knows_size = nodes[name], "x" in nodes or "num_nodes" in nodes
    if knows_size and isinstance(ids, Tensor) and ids.numel() != nodes.num_nodes:
        warnings.warn(f"{name!r} has {ids.numel()} ids for {nodes.num_nodes} nodes", stacklevel=2)
    # A batch shifts each field whose name contains "index", which would hide its -1.
    store = nodes.stores[0] if isinstance(nodes, Data) else nodes
    shift = _batching(store._parent(), store, "_inc_dict").get(name)
    if isinstance(shift, Tensor) and shift.any():
        return ids - shift.to(nodes.batch)[nodes.batch]
    return ids


def _replace_edges(data: Any, store: Any, **fields: Tensor) -> None:
    described = store.edge_attrs() if "edge_index" in store else []
    stale = {name for name in (*described, *_OF_EDGES) if name in store} - {*fields, *_NOT_OF_EDGES}
    if stale:
        warnings.warn(f"The edges are replaced, so {sorted(stale)} is left out", stacklevel=4)
    for name in stale:
        del store[name]
    store.update(fields)
    # A batch must not be cut up where its old edges ended.
    if isinstance(data, Batch) and hasattr(data, "_slice_dict"):
        slices = _batching(data, store, "_slice_dict")
        kept = {name: slices[name] for name in slices.keys() - stale - fields.keys()}
        data._slice_dict = kept if store._key is None else {**data._slice_dict, store._key: kept}
        if store._key is not None:
            data._inc_dict = {store._key: {}, **data._inc_dict}


def _batching(data: Any, store: Any, record: str) -> dict[str, Any]:
    """What a `Batch` noted about the fields of one of its stores; nothing for a single graph."""
    notes = getattr(data, record, {}) if isinstance(data, Batch) else {}
    return notes if store._key is None else notes.get(store._key, {})
