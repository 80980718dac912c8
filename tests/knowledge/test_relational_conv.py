"""`RelationalConv` against a loop over edges."""

import pytest
import torch

from graphqa.nn.relational_conv import RelationalConv

EDGES = torch.tensor([[0, 0, 1, 2, 3, 4, 4], [1, 1, 2, 1, 4, 3, 4]])
TYPES = torch.tensor([0, 1, 2, 0, 1, 2, 0])
BATCH = torch.tensor([0, 0, 0, 2, 2])  # the second graph is empty


def test_each_graph_has_its_own_relations():
    torch.manual_seed(0)
    x, relation = torch.randn(5, 4, requires_grad=True), torch.randn(3, 3, 4, requires_grad=True)
    plain = torch.zeros(5, 4)
    for (source, target), type in zip(EDGES.T, TYPES, strict=True):
        plain[target] += x[source] * relation[BATCH[target], type]
    out = RelationalConv()(x, EDGES, TYPES, relation, BATCH)
    torch.testing.assert_close(out, plain)
    gradients = (torch.autograd.grad(y.square().sum(), [x, relation]) for y in (out, plain))
    torch.testing.assert_close(*gradients)
    alone = RelationalConv()(x[3:], EDGES[:, 4:] - 3, TYPES[4:], relation[2])
    torch.testing.assert_close(alone, out[3:])


@pytest.mark.parametrize(
    ("shape", "message"), [((3, 3, 4), "a batch"), ((2, 4), "edge_type"), ((3, 1), "relation")]
)
def test_shapes_that_would_read_the_wrong_row_are_refused(shape, message):
    with pytest.raises(ValueError, match=f"Expected {message}"):
        RelationalConv()(torch.ones(5, 4), EDGES, TYPES, torch.ones(shape))
