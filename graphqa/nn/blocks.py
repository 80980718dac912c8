"""Edges as blocks, in each of which every source is joined to every target."""

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, chain
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric.utils import scatter

NO_GROUP = -1
_VALUES_AT_ONCE = 2**24  # 64 MB in float32
# Attention has a fixed cost for each tile, which small blocks share in tiles of this many nodes.
PACK_SIZE = 32


def refine(group: Tensor, *keys: Tensor) -> Tensor:
    """Parts groups wherever a key differs, and numbers them in order. All lie in [0, 2³¹)."""
    for key in keys:
        group = (group << 32 | key).unique(return_inverse=True)[1]
    return group


def key_of(ids: Tensor) -> Tensor:
    """The same groups with ids in [0, 2³¹). A node in no group gets one to itself."""
    ids = ids.to(torch.long, copy=True)
    if not (ids >> 31).any():
        return ids
    alone = torch.arange(1, len(ids) + 1, device=ids.device) * (ids == NO_GROUP)
    return refine(ids.unique(return_inverse=True)[1], alone)


def groups_of(first: Tensor, *keys: Tensor) -> Tensor:
    """The groups of nodes that agree on every key, numbered from 0 without gaps."""
    return refine(first, *keys) if keys else first.unique(return_inverse=True)[1]


def count_of(ids: Tensor) -> int:
    return int(ids.max()) + 1 if len(ids) else 0


class Tiles(NamedTuple):
    """Tiles laid end to end, those of one shape together, so that they batch without padding.

    A tile is one block or, if it is within `PACK_SIZE` on both sides, perhaps several.
    """

    source: Tensor
    source_block: Tensor
    target: Tensor
    target_block: Tensor
    shapes: list[tuple[int, int, int]]  # how many tiles, with how many targets and sources each


class Blocks(NamedTuple):
    """Which nodes send into which block, and which receive from it."""

    source: Tensor
    source_block: Tensor
    target: Tensor
    target_block: Tensor
    num_blocks: int

    @staticmethod
    def joined(parts: Sequence["Blocks"]) -> "Blocks":
        *starts, total = accumulate((part.num_blocks for part in parts), initial=0)
        shifted = [
            (part.source, part.source_block + start, part.target, part.target_block + start)
            for part, start in zip(parts, starts, strict=True)
        ]
        source, source_block, target, target_block = map(torch.cat, zip(*shifted, strict=True))
        return Blocks(source, source_block, target, target_block, total)

    def sizes(self) -> tuple[Tensor, Tensor]:
        """Each block's number of sources, and of targets."""
        return (
            self.source_block.bincount(minlength=self.num_blocks),
            self.target_block.bincount(minlength=self.num_blocks),
        )

    def pruned(self, least: int = 1) -> "Blocks":
        """Without the blocks that have fewer than `least` nodes on either side."""
        return self.keeping(torch.minimum(*self.sizes()) >= least)

    def keeping(self, kept: Tensor) -> "Blocks":
        number = kept.cumsum(0) - 1
        sends, receives = kept[self.source_block], kept[self.target_block]
        return Blocks(
            self.source[sends],
            number[self.source_block[sends]],
            self.target[receives],
            number[self.target_block[receives]],
            int(kept.sum()),
        )

    def agreeing(self, key: Tensor) -> "Blocks":
        """The pairs whose ends have the same `key`."""
        _, part = self._parted(key)
        sends, receives = part.split([len(self.source), len(self.target)])
        return Blocks(self.source, sends, self.target, receives, count_of(part)).pruned()

    def differing(self, key: Tensor) -> "Blocks":
        """The pairs whose ends differ on `key`, each still in exactly one block.

        A block's values of the key are ranked, and a pair goes by the highest bit in which its
        ranks differ. So a node of a block with `n` values ends up in at most log₂ `n` blocks.
        """
        block, part = self._parted(key)
        first = scatter(part, block, dim_size=self.num_blocks, reduce="min")[block]
        rank, edge, count = part - first, len(self.source), 2 * count_of(part)
        levels = []
        for bit in range(max(count_of(rank) - 1, 1).bit_length()):
            half = 2 * first + (rank >> bit)  # even and odd neighbours are halves of one range
            halves = Blocks(self.source, half[:edge], self.target, half[edge:] ^ 1, count)
            levels.append(halves.pruned())
        return Blocks.joined(levels)

    def pairs(self) -> Tensor:
        """`[2, pairs]`, in the order of `source`, and for each of those in that of `target`."""
        sizes = self.target_block.bincount(minlength=self.num_blocks)
        targets = self.target[self.target_block.argsort(stable=True)]
        reach = sizes[self.source_block]
        shift = (sizes.cumsum(0) - sizes)[self.source_block] - (reach.cumsum(0) - reach)
        sender = torch.repeat_interleave(reach)
        place = torch.arange(len(sender), device=sender.device) + shift[sender]
        return torch.stack([self.source[sender], targets[place]])

    def tiles(self) -> Tiles:
        sizes = self.sizes()
        tile = _packed(torch.maximum(*sizes))
        num_sources, num_targets = (scatter(side, tile) for side in sizes)
        shape, order = (num_targets << 32 | num_sources).sort(stable=True)
        place = order.argsort()[tile]
        sends = place[self.source_block].argsort(stable=True)
        receives = place[self.target_block].argsort(stable=True)
        shapes, counts = (part.tolist() for part in shape.unique_consecutive(return_counts=True))
        return Tiles(
            self.source[sends],
            self.source_block[sends],
            self.target[receives],
            self.target_block[receives],
            [(count, *divmod(shape, 2**32)) for count, shape in zip(counts, shapes, strict=True)],
        )

    def maximum(self, x: Tensor, num_targets: int) -> Tensor:
        """The greatest `x` among each target's sources; zero where it has none."""
        width = max(1, _VALUES_AT_ONCE // max(1, len(self.source), len(self.target)))
        parts = [_Maximum.apply(part, self, num_targets) for part in x.split(width, dim=1)]
        return torch.cat(parts, dim=1)

    def _parted(self, key: Tensor) -> tuple[Tensor, Tensor]:
        block = torch.cat([self.source_block, self.target_block])
        return block, refine(block, key[torch.cat([self.source, self.target])])


def _packed(sizes: Tensor) -> Tensor:
    """Each block's tile. A tile takes the largest blocks that still fit, so most come out full."""
    ascending, order = sizes.sort(stable=True)
    waiting = Counter(ascending[ascending <= PACK_SIZE].flip(0).tolist())
    tiles_by_size: dict[int, list[int]] = {size: [] for size in reversed(waiting)}
    num_large, tile = len(sizes) - waiting.total(), 0
    while waiting:
        room = PACK_SIZE
        for size in waiting:
            if taken := min(waiting[size], room // size):
                tiles_by_size[size] += [tile] * taken
                waiting[size] -= taken
                room -= size * taken
        waiting, tile = +waiting, tile + 1
    tiles = [*chain(*tiles_by_size.values()), *range(tile, tile + num_large)]
    return torch.empty_like(order).scatter_(0, order, order.new_tensor(tiles))


class _Maximum(torch.autograd.Function):
    """A maximum of maxima, whose gradient is shared evenly among tied sources, not tied blocks."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, blocks: Blocks, num_targets: int) -> Tensor:
        source, source_block, target, target_block, num_blocks = ctx.blocks = blocks
        peaks = scatter(x.index_select(0, source), source_block, 0, num_blocks, "max")
        out = scatter(peaks.index_select(0, target_block), target, 0, num_targets, "max")
        ctx.save_for_backward(x, out)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        source, source_block, target, target_block, num_blocks = ctx.blocks
        x, out = (saved.detach() for saved in ctx.saved_tensors)
        sent = x.index_select(0, source)
        peaks = scatter(sent, source_block, 0, num_blocks, "max")
        exact = torch.promote_types(grad.dtype, torch.float32)
        is_peak = (sent == peaks.index_select(0, source_block)).to(exact)
        wins = (peaks.index_select(0, target_block) == out.index_select(0, target)).to(exact)

        ties = scatter(is_peak, source_block, 0, num_blocks).index_select(0, target_block)
        # PyG's maximum starts from a zero, which takes a share of the gradient where it ties.
        ties = scatter(ties * wins, target, 0, len(out)) + (out == 0)
        shares = scatter((grad / ties).index_select(0, target) * wins, target_block, 0, num_blocks)
        return (
            scatter(shares.index_select(0, source_block) * is_peak, source, 0, len(x)),
            None,
            None,
        )
