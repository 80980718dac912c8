"""From the names of a graph's fields to relations, or to edge lists for PyG's own layers."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.transforms import BaseTransform

from graphqa.nn.blocks import NO_GROUP
from graphqa.nn.checks import check_membership
from graphqa.nn.clique_relation import CliqueRelation
from graphqa.nn.overlap_relation import OverlapRelation

EdgeType = tuple[str, str, str]
Names = Mapping[str, Any]

_OF_EDGES = ("edge_attr", "edge_weight", "adj", "adj_t")  # whatever their length
_NOT_OF_EDGES = ("edge_label", "edge_label_index", "edge_label_time", "ptr")


class Fields(NamedTuple):
    """The names of the fields that make one edge type."""

    same: Sequence[str] = ()
    different: Sequence[str] = ()
    overlap: str | None = None
    weight: str | None = None
    loops: bool = False

    @staticmethod
    def of(names: Any) -> "Fields":
        keys = names.keys() if isinstance(names, Mapping) else set()
        if "overlap" in keys and keys <= {"overlap", "weight", "loops"}:
            return Fields(**names)
        if not keys or keys - {"same", "different"}:
            raise ValueError(
                "Expected the keys 'same' and 'different', or else 'overlap' with perhaps "
                f"'weight' and 'loops', got {names!r}"
            )
        roles = (names.get(role, ()) for role in ("same", "different"))
        same, different = ([role] if isinstance(role, str) else [*role] for role in roles)
        return Fields(same, different)


class CliqueEdges(BaseTransform):
    """Sets `edge_index` and `edge_type` of any `Data` or `Batch` from its nodes' group ids.

    Edges that the graph had are replaced. Their `edge_attr` and other fields would describe the
    wrong edges, so they are left out of the result, with a warning. If any groups have weights,
    it sets `edge_weight` too.

    Args:
        relations: For each edge type in turn, the names of the fields that its two ends have the
            `same` and those that they have `different`. Or else `overlap` names the `membership`
            of an `OverlapRelation`, and may come with the name of its `weight` and with `loops`.
            An id of -1 agrees with no other, and graphs of a batch are never joined. For
            `HeteroData`, a dictionary from each `(source, name, target)` to the same.

    Example:
        >>> shelf, chain = {"same": "shop"}, {"same": "brand", "different": "shop"}
        >>> data = Data(shop=torch.tensor([0, 0, 1]), brand=torch.tensor([3, 4, 3]), num_nodes=3)
        >>> CliqueEdges([shelf, chain])(data).edge_type
        tensor([0, 0, 1, 1])
    """

    def __init__(self, relations: Sequence[Names] | Names | Mapping[EdgeType, Names]) -> None:
        given: Any = relations
        self.edge_types: list[Any] = []
        if isinstance(given, Mapping):
            self.edge_types = [key for key in given if isinstance(key, tuple)]
            given = given.values() if len(self.edge_types) == len(given) else [given]
        self.fields = [Fields.of(names) for names in given]

    def relations(self, data: Data | HeteroData) -> Any:
        """The same edge types as relations.

        Returns a list for a `Data` or for one node type, such as `data["paper"]`, and a dictionary
        by edge type for a `HeteroData`.
        """
        if isinstance(data, HeteroData) != bool(self.edge_types):
            raise ValueError(
                "HeteroData, and nothing else, needs edge types by name: "
                "CliqueEdges({('paper', 'meets', 'paper'): {'same': 'venue'}})"
            )
        if not self.edge_types:
            nodes = data.stores[0] if isinstance(data, Data) else data
            return [_relation(fields, [nodes]) for fields in self.fields]
        relations = {}
        for edge_type, fields in zip(self.edge_types, self.fields, strict=True):
            ends = dict.fromkeys((edge_type[0], edge_type[-1]))
            if unknown := ends.keys() - data.node_types:
                raise ValueError(f"Expected node types among {data.node_types}, got {unknown}")
            relations[edge_type] = _relation(fields, [data[end] for end in ends])
        return relations

    def forward(self, data: Data | HeteroData) -> Data | HeteroData:
        relations = self.relations(data)
        kept = {name for fields in self.fields for name in (fields.overlap, fields.weight)}
        if self.edge_types:
            for edge_type, relation in relations.items():
                edges = _spelled_out([relation])
                del edges["edge_type"]
                _replace_edges(data, data[edge_type], edges, kept)
        else:
            _replace_edges(data, data.stores[0], _spelled_out(relations), kept)
        return data


def field_of(nodes: Any, name: str) -> Tensor:
    if name not in nodes:
        raise ValueError(f"Expected a field {name!r} for the groups, got {sorted(nodes.keys())}")
    return nodes[name]


def _relation(fields: Fields, ends: list[Any]) -> CliqueRelation | OverlapRelation:
    if fields.overlap is not None:
        if len(ends) > 1:
            raise ValueError("Overlapping groups join nodes of one type, got two")
        return _overlap(ends[0], fields.overlap, fields.weight, fields.loops)

    def key(name: str) -> Any:
        return _ids(ends[0], name) if len(ends) == 1 else tuple(_ids(end, name) for end in ends)

    graph = ["batch"] if "batch" in ends[0] else []
    return CliqueRelation([*map(key, [*graph, *fields.same])], [*map(key, fields.different)])


def _ids(nodes: Any, name: str) -> Tensor:
    ids, knows_size = field_of(nodes, name), "x" in nodes or "num_nodes" in nodes
    if knows_size and isinstance(ids, Tensor) and ids.numel() != nodes.num_nodes:
        warnings.warn(f"{name!r} has {ids.numel()} ids for {nodes.num_nodes} nodes", stacklevel=2)
    # A batch shifts each field whose name contains "index", which would hide its -1.
    shift = _batching(nodes, "_inc_dict").get(name)
    if isinstance(shift, Tensor) and shift.any():
        return ids - shift.to(nodes.batch)[nodes.batch]
    return ids


def _overlap(nodes: Any, name: str, weight_name: str | None, loops: bool) -> OverlapRelation:
    membership, batch = field_of(nodes, name), nodes.get("batch")
    weight = None if weight_name is None else field_of(nodes, weight_name)
    shift = _batching(nodes, "_inc_dict").get(name)
    if shift is not None:
        if len(membership) != 2:
            raise ValueError(f"PyG batches {name!r} as pairs only if 'index' is in its name")
        check_membership(membership, nodes.num_nodes)
        graph = batch[membership[0]]
        group = membership[1] - shift.to(graph).view(len(shift), -1)[graph, -1]
        if weight_name is not None:  # each graph's weights follow those of the graphs before it
            starts = _batching(nodes, "_slice_dict").get(weight_name)
            if starts is not None:
                starts = starts.to(graph)
                if ((group < NO_GROUP) | (group >= starts.diff()[graph])).any():
                    raise ValueError(f"Expected one of {weight_name!r} for each id in {name!r}")
                group = group + starts[graph] * (group != NO_GROUP)
        membership = torch.stack([membership[0], group])
    return OverlapRelation(membership, nodes.num_nodes, batch, weight, loops)


def _spelled_out(relations: list[Any]) -> dict[str, Tensor]:
    edges = [relation.edge_index() for relation in relations]
    types = [torch.full_like(pairs[0], number) for number, pairs in enumerate(edges)]
    fields = {"edge_index": torch.cat(edges, dim=1), "edge_type": torch.cat(types)}
    if any(relation.weight is not None for relation in relations):
        weights = [
            torch.ones_like(kind) if relation.weight is None else relation.edge_weight()
            for relation, kind in zip(relations, types, strict=True)
        ]
        fields["edge_weight"] = torch.cat(weights)
    return fields


def _replace_edges(data: Any, store: Any, fields: dict[str, Tensor], kept: set[Any]) -> None:
    described = store.edge_attrs() if "edge_index" in store else []
    stale = {name for name in (*described, *_OF_EDGES) if name in store}
    stale -= {*fields, *_NOT_OF_EDGES, *kept}
    if stale:
        warnings.warn(f"The edges are replaced, so {sorted(stale)} is left out", stacklevel=4)
    for name in stale:
        del store[name]
    store.update(fields)
    # A batch must not be cut up where its old edges ended.
    if isinstance(data, Batch) and hasattr(data, "_slice_dict"):
        slices = _batching(store, "_slice_dict")
        slices = {name: slices[name] for name in slices.keys() - stale - fields.keys()}
        key = store._key
        data._slice_dict = slices if key is None else {**data._slice_dict, key: slices}
        if key is not None:
            data._inc_dict = {key: {}, **data._inc_dict}


def _batching(store: Any, record: str) -> dict[str, Any]:
    """What a `Batch` noted about the fields of one of its stores, for which PyG has no accessor."""
    data = store._parent()
    notes = getattr(data, record, {}) if isinstance(data, Batch) else {}
    return notes if store._key is None else notes.get(store._key, {})
