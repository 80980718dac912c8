"""Mini-batches of a graph of groups that is too large for one batch."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

from graphqa.nn.blocks import NO_GROUP, groups_of, key_of
from graphqa.nn.checks import check_membership, check_range
from graphqa.nn.clique_edges import CliqueEdges, Fields, field_of


class GroupLoader:
    """Samples the groups around some nodes, as PyG's `NeighborLoader` samples their neighbours.

    At each hop, each group of the nodes that were just reached brings some of its members. A group
    is sampled once however many of those nodes are in it, and no edge is ever listed. A batch is a
    `Data` whose first `batch_size` nodes are the seeds, with the nodes' numbers in `n_id`. Groups
    keep their ids, so `edges.relations(batch)` gives the relations among its nodes.

    Its index takes 8 bytes for each membership, and up to 8 for each node and 16 for each group.

    Args:
        data: One graph, on the CPU. An `edge_index` in it is cut down to the sample's nodes.
        edges: The edge types whose groups are followed.
        num_members: For each hop, how many members a group brings at most, drawn without
            replacement. -1 takes all: with a hop for each layer, seeds then get the results that
            the whole graph would give them.
        batch_size: The number of seeds.
        input_nodes: The seeds, as numbers or as a mask; by default all nodes.
        shuffle: Takes the seeds in a new order in each epoch.
    """

    def __init__(
        self,
        data: Data,
        edges: CliqueEdges,
        num_members: Sequence[int],
        batch_size: int = 1,
        input_nodes: Tensor | None = None,
        shuffle: bool = False,
    ) -> None:
        if not isinstance(data, Data) or isinstance(data, Batch) or edges.edge_types:
            raise ValueError(f"Expected one Data with one node type, got {type(data).__name__}")
        if batch_size < 1 or not isinstance(num_members, Sequence) or min([0, *num_members]) < -1:
            raise ValueError(
                "Expected a positive batch_size, and a list with a count or -1 for each hop, "
                f"got {batch_size} and {num_members}"
            )
        count = data.num_nodes
        if input_nodes is not None and input_nodes.dtype == torch.bool:
            if input_nodes.shape != (count,):
                raise ValueError(f"Expected a mask of shape [{count}], got {input_nodes.shape}")
            input_nodes = input_nodes.nonzero()[:, 0]
        elif input_nodes is not None:
            check_range("input_nodes", input_nodes, count)
            if input_nodes.unique().shape != input_nodes.shape:
                raise ValueError("Expected input_nodes of shape [num_seeds], without repeats")
        self.data, self.num_members = data, num_members
        self.batch_size, self.input_nodes, self.shuffle = batch_size, input_nodes, shuffle
        self._num_seeds = count if input_nodes is None else len(input_nodes)
        self._groups = [_Groups.of(data, fields) for fields in edges.fields]

    def __len__(self) -> int:
        return -(-self._num_seeds // self.batch_size)

    def __iter__(self) -> Iterator[Data]:
        order = (torch.randperm if self.shuffle else torch.arange)(self._num_seeds)
        for start in range(0, len(order), self.batch_size):
            seeds = order[start : start + self.batch_size]
            yield self._sample(
                seeds if self.input_nodes is None else self.input_nodes[seeds].long()
            )

    def _sample(self, seeds: Tensor) -> Data:
        nodes = reached = seeds
        for limit in self.num_members:
            found = torch.cat([groups.around(reached, limit) for groups in self._groups]).unique()
            reached = found[~torch.isin(found, nodes, assume_unique=True)]
            nodes = torch.cat([nodes, reached])
        batch = self.data.subgraph(nodes)
        for groups in self._groups:
            if groups.ids is not None:
                node, group = groups.of_node.sample(nodes)
                batch[groups.fields.overlap] = torch.stack([node, groups.ids[group]])
            if groups.fields.weight is not None:  # whole, even if there is one for each node
                batch[groups.fields.weight] = self.data[groups.fields.weight]
        batch.n_id, batch.batch_size, batch.num_nodes = nodes, len(seeds), len(nodes)
        return batch


class _Lists(NamedTuple):
    """A list of numbers for each key, laid end to end."""

    values: Tensor
    starts: Tensor | None  # [keys + 1]; none if each key has one value

    @staticmethod
    def of(keys: Tensor, values: Tensor | None, num_keys: int) -> "_Lists":
        """Each list comes in a random order. The values are by default the keys' places."""
        places = torch.randperm(len(keys), dtype=torch.int32)
        places = places[keys[places].argsort(stable=True)]
        starts = torch.nn.functional.pad(keys.bincount(minlength=num_keys).cumsum(0), (1, 0))
        return _Lists(places if values is None else values[places], starts)

    def sample(self, keys: Tensor, limit: int = -1) -> tuple[Tensor, Tensor]:
        """Up to `limit` values of each key, with that key's place in `keys`."""
        if self.starts is None:
            return torch.arange(len(keys)), self.values[keys].long()
        starts = self.starts[keys]
        sizes = self.starts[keys + 1] - starts
        counts = sizes if limit < 0 else sizes.clamp(max=limit)
        owner = torch.repeat_interleave(counts)
        turn = torch.arange(len(owner)) - (counts.cumsum(0) - counts)[owner]
        if limit >= 0:
            # A run from a random place: all are equally likely, at the cost of those taken.
            offset = torch.randint(2**62, sizes.shape) % sizes.clamp(min=1)
            turn = (turn + offset[owner]) % sizes[owner]
        return owner, self.values[starts[owner] + turn].long()


class _Groups(NamedTuple):
    fields: Fields
    of_node: _Lists
    members: _Lists
    ids: Tensor | None  # [groups], if they overlap

    @staticmethod
    def of(data: Data, fields: Fields) -> "_Groups":
        count = data.num_nodes
        if fields.overlap is None:
            keys = [field_of(data, name) for name in fields.same] or [torch.zeros(count).long()]
            if any(key.shape != (count,) or key.is_floating_point() for key in keys):
                raise ValueError(f"Expected integers of shape [{count}] in {fields.same}")
            group = groups_of(*map(key_of, keys)).int()
            return _Groups(fields, _Lists(group, None), _Lists.of(group, None, 0), None)
        membership = field_of(data, fields.overlap)
        check_membership(membership, count)
        is_member = membership[1] != NO_GROUP
        node, group = membership if is_member.all() else membership[:, is_member]
        ids = group.unique()
        node, group = node.int(), torch.searchsorted(ids, group.contiguous(), out_int32=True)
        members = _Lists.of(group, node, len(ids))
        return _Groups(fields, _Lists.of(node, group, count), members, ids)

    def around(self, nodes: Tensor, limit: int) -> Tensor:
        return self.members.sample(self.of_node.sample(nodes)[1].unique(), limit)[1]
