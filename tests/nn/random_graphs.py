"""Random relations of every kind, each with its matrix of sources by targets."""

import operator
from functools import reduce

import torch
from hypothesis import strategies as st

from graphqa.nn import CliqueRelation, OverlapRelation

randoms = st.integers(0, 10**6).map(lambda seed: torch.Generator().manual_seed(seed))
sizes = st.sampled_from([13, 7, 20, 2, 1, 0])


def pick(random, *choices):
    return choices[torch.randint(len(choices), (), generator=random)]


def ids(random, *shape):
    values = torch.tensor([0, -(2**62), -1, 2**62, 5])
    return values[torch.randint(pick(random, 2, 3, 5), shape, generator=random)]


def clique(random, size, kinds=((1, 0), (2, 0), (1, 1), (0, 1), (1, 2), (0, 4))):
    """A relation and its matrix of sources by targets. A pair of sizes makes it bipartite."""
    is_pair = isinstance(size, tuple)
    matrix = torch.ones(size, dtype=torch.bool) if is_pair else ~torch.eye(size, dtype=torch.bool)
    roles = []
    for count, wanted in zip(pick(random, *kinds), (True, False), strict=True):
        roles.append([])
        for _ in range(count):
            key = tuple(ids(random, side) for side in size) if is_pair else ids(random, size)
            source, target = key if is_pair else (key, key)
            matrix &= ((source[:, None] == target) & (target != -1)) == wanted
            roles[-1].append(key)
    return CliqueRelation(*roles), matrix.long()


def union(random, size):
    parts = [clique(random, size) for _ in range(pick(random, 2, 3, 6))]
    return reduce(operator.or_, (p[0] for p in parts)), reduce(operator.or_, (p[1] for p in parts))


def overlap(random, size):
    node = torch.randint(max(size, 1), (2 * size,), generator=random)
    group, batch = ids(random, 2 * size), torch.randint(pick(random, 1, 2), (size,))
    matrix = torch.zeros(size, size, dtype=torch.long)
    for number in set(group.tolist()) - {-1}:
        inside = torch.isin(torch.arange(size), node[group == number])
        matrix += inside[:, None] & inside & (batch[:, None] == batch)
    return OverlapRelation(torch.stack([node, group]), size, batch), matrix.fill_diagonal_(0)


def edge_list(random, size):
    matrix = torch.randint(3, size if isinstance(size, tuple) else (size, size), generator=random)
    edge_index = spelled(matrix)
    return edge_index[:, torch.randperm(edge_index.size(1), generator=random)], matrix


def spelled(matrix):
    return matrix.nonzero().repeat_interleave(matrix[matrix > 0], dim=0).T


def typed(matrices):
    edges = [spelled(matrix) for matrix in matrices]
    return torch.cat(edges, 1), torch.cat([torch.full_like(e[0], r) for r, e in enumerate(edges)])


def features(random, size, channels):
    """Half of the time whole numbers, so that maxima tie, at zero too."""
    x = torch.randn(size, channels, generator=random, dtype=torch.float64)
    return pick(random, x, x.round()).requires_grad_()


def graph(random, size, shape, makers):
    """Node features, and relations with their matrices."""
    if shape == "bipartite":
        size = (size, pick(random, 0, 1, 5, 9))
        x = features(random, size[0], 4), features(random, size[1], 6)
        return x, *zip(*(make(random, size) for make in makers if make is not overlap), strict=True)
    relations, matrices = zip(*(make(random, size) for make in makers), strict=True)
    x = features(random, size, 4)
    if shape == "square":
        return x, relations, matrices
    matrices = [matrix[:, : size // 2] for matrix in matrices]
    pairs = zip(relations, matrices, strict=True)
    relations = [spelled(matrix) if torch.is_tensor(given) else given for given, matrix in pairs]
    return (x, features(random, size // 2, 6)), relations, matrices
