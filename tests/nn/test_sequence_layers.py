"""Each attention layer and the BiLSTM against its equations, on one unpadded example at a time."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence
from torch.testing import assert_close
from torch_geometric.nn import Sequential

from graphqa.nn.attention import BiAttention, GraphQueryAttention
from graphqa.nn.lstm import BiLSTM
from graphqa.nn.noic import NOIC
from graphqa.nn.self_attention import SelfAttention

WIDTH = 4


def similarity(layer, a, b):
    """S from the rows × columns × 3d tensor, with the terms that the layer says will cancel."""
    weights = layer.similarity
    first = torch.randn(a.size(1)).to(a) if weights.row_weight is None else weights.row_weight
    a, b = torch.broadcast_tensors(a[:, None], b[None])
    weight = torch.cat([first, weights.column_weight, weights.product_weight])
    return torch.cat([a, b, a * b], dim=-1) @ weight + 0.3


def torch_weights(layer):
    return dict(layer.rightward.named_parameters()) | {
        f"{name}_reverse": weight for name, weight in layer.leftward.named_parameters()
    }


def torch_lstm(layer, x):
    lstm = nn.LSTM(layer.in_channels, layer.out_channels // 2, bidirectional=True)
    return torch.func.functional_call(lstm, torch_weights(layer), x)[0]


def plain_lstm(layer, x):
    return torch_lstm(layer, x) if len(x) else x.new_zeros(0, layer.out_channels)


def plain_bi_attention(layer, u, v):
    s = similarity(layer, u, v)
    cq = s.softmax(1) @ v
    qc = s.amax(1).softmax(0) @ u
    return torch.cat([u, cq, u * cq, qc * cq], dim=1)


def plain_graph_attention(layer, h, x, query):
    s = similarity(layer, h, query)
    n2q = s.softmax(1) @ query
    q2n = s.amax(1).softmax(0) @ x
    return torch.cat([x, n2q, x * n2q, x * q2n][: 4 if layer.bidirectional else 3], dim=1)


def plain_self_attention(layer, x):
    s = plain_lstm(layer.before, x)
    c = similarity(layer, s, s).softmax(1) @ s
    return x + plain_lstm(layer.after, torch.cat([c, s, c * s], dim=1))


def plain_noic(layer, x, memory):
    if not len(memory):
        return x
    v = layer.project(memory).relu()
    cs = similarity(layer, x, v).softmax(1) @ v
    weight = torch.cat([layer.gate_from_memory.weight, layer.gate_from_token.weight], dim=1)
    z = torch.sigmoid(torch.cat([cs, x], dim=1) @ weight.T + layer.gate_from_token.bias)
    return z * x + (1 - z) * cs


def padded(sequences, filler=torch.nan):
    mask = pad_sequence([torch.ones(len(s), dtype=torch.bool) for s in sequences], True)
    return pad_sequence(list(sequences), True, filler), mask


def one_sequence(xs):
    x, mask = padded(xs)
    return (x, mask), mask


def two_sequences(xs, queries):
    (x, mask), (query, query_mask) = padded(xs), padded(queries)
    return (x, query, mask, query_mask), mask


def sequence_and_memory(xs, memories):
    x, mask = padded(xs, filler=7.0)  # NOIC works token by token, and has no mask for them
    return (x, *padded(memories)), mask


def graphs(hs, xs, queries):
    batch = torch.repeat_interleave(torch.tensor([len(h) for h in hs]))
    query, query_mask = padded(queries)
    return (torch.cat(hs), torch.cat(xs), query, batch, query_mask), ...


@dataclass
class Case:
    """A layer, its equations, and how to batch examples into its arguments and find its outputs."""

    make: Callable
    plain: Callable
    collate: Callable
    rows: Callable  # how many rows each of an example's inputs has, from two sizes

    def draw(self, sizes, dtype=torch.float64):
        torch.manual_seed(0)
        examples = [
            [torch.randn(n, WIDTH, dtype=dtype, requires_grad=True) for n in self.rows(*size)]
            for size in sizes
        ]
        return self.make().to(dtype), examples

    def arguments(self, examples):
        return self.collate(*zip(*examples, strict=True))[0]

    def run(self, layer, examples):
        arguments, real = self.collate(*zip(*examples, strict=True))
        return layer(*arguments)[real]


def graph_case(bidirectional):
    return Case(
        lambda: GraphQueryAttention(WIDTH, bidirectional),
        plain_graph_attention,
        graphs,
        lambda n, m: (n, n, m + 1),
    )


CASES = {
    "lstm": Case(lambda: BiLSTM(WIDTH, 3), plain_lstm, one_sequence, lambda n, m: (n,)),
    "self": Case(
        lambda: SelfAttention(WIDTH, 3), plain_self_attention, one_sequence, lambda n, m: (n,)
    ),
    "bi": Case(
        lambda: BiAttention(WIDTH), plain_bi_attention, two_sequences, lambda n, m: (n, m + 1)
    ),
    "noic": Case(lambda: NOIC(WIDTH), plain_noic, sequence_and_memory, lambda n, m: (n, m)),
    "graph": graph_case(bidirectional=True),
    "one-way graph": graph_case(bidirectional=False),
}
WITH_LSTM = ("lstm", "self")
SIZES = [(5, 2), (0, 1), (3, 0), (2, 3)]
every_layer = pytest.mark.parametrize("name", CASES)


def gradients(output, inputs):
    weights = torch.arange(output.numel()).sin().view_as(output)
    return torch.autograd.grad((output * weights).sum(), inputs, materialize_grads=True)


@every_layer
@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 3)), min_size=1, max_size=4))
@example([(0, 0), (31, 1), (32, 2), (0, 1), (1, 1), (70, 3), (33, 0), (0, 2)])
def test_a_padded_batch_gives_what_the_equations_give_each_example(name, sizes):
    case = CASES[name]
    layer, examples = case.draw(sizes)
    actual = case.run(layer, examples)
    expected = torch.cat([case.plain(layer, *inputs) for inputs in examples])
    assert_close(actual, expected)
    assert actual.size(1) == layer.out_channels
    if len(expected):
        inputs = [*layer.parameters(), *(tensor for inputs in examples for tensor in inputs)]
        assert_close(gradients(actual, inputs), gradients(expected, inputs))


@every_layer
def test_masks_may_be_left_out(name):
    case = CASES[name]
    layer, examples = case.draw([(5, 2)])
    floats = [tensor for tensor in case.arguments(examples) if tensor.is_floating_point()]
    assert_close(layer(*floats).view(5, -1), case.plain(layer, *examples[0]))


@every_layer
def test_it_works_in_pygs_sequential(name):
    layer, examples = CASES[name].draw(SIZES)
    arguments = CASES[name].arguments(examples)
    names = ", ".join("abcde"[: len(arguments)])
    model = Sequential(names, [(layer, f"{names} -> out"), nn.Tanh()])
    assert_close(model(*arguments), layer(*arguments).tanh(), equal_nan=True)


@every_layer
def test_every_parameter_learns_and_is_reset(name):
    layer, examples = CASES[name].draw(SIZES)
    for gradient in gradients(CASES[name].run(layer, examples), list(layer.parameters())):
        assert gradient.abs().max() > 1e-8
    before = copy.deepcopy(layer)
    layer.reset_parameters()
    assert not any(map(torch.equal, layer.parameters(), before.parameters()))


@every_layer
def test_gradcheck(name):
    case = CASES[name]
    layer, examples = case.draw(SIZES)
    arguments = [
        tensor.detach().nan_to_num().requires_grad_(tensor.is_floating_point())
        for tensor in case.arguments(examples)
    ]
    assert torch.autograd.gradcheck(layer, arguments, fast_mode=True)


@every_layer
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_bfloat16_autocast_stays_near_float32(name, dtype):
    case = CASES[name]
    layer, examples = case.draw(SIZES, torch.float32)
    with torch.autocast("cpu", torch.bfloat16):
        actual = case.run(layer, [[tensor.to(dtype) for tensor in inputs] for inputs in examples])
    assert_close(actual.float(), case.run(layer, examples), atol=0.05, rtol=0.05)
    assert all(g.isfinite().all() for g in gradients(actual, list(layer.parameters())))


@every_layer
def test_compiles_once_for_all_sizes(name):
    case = CASES[name]
    layer, _ = case.draw([], torch.float32)
    torch.compiler.reset()
    # PyTorch leaves an LSTM to its fused kernel, and compiles what is around it.
    whole = name not in WITH_LSTM
    backend = "aot_eager" if whole else "eager"
    compiled = torch.compile(layer, fullgraph=whole, dynamic=True, backend=backend)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for sizes in [[(7, 5), (0, 1), (2, 0)], [(3, 1), (40, 8), (0, 0), (1, 1), (9, 2)]]:
            arguments = [
                tensor.detach().requires_grad_(tensor.is_floating_point())
                for tensor in case.arguments(case.draw(sizes, torch.float32)[1])
            ]
            assert_close(compiled(*arguments), layer(*arguments), equal_nan=True)


def test_lstm_is_the_packed_lstm():
    torch.manual_seed(0)
    layer, x, lengths = BiLSTM(WIDTH, 3), torch.randn(3, 6, WIDTH), torch.tensor([4, 6, 1])
    packed = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
    expected, _ = pad_packed_sequence(torch_lstm(layer, (packed,)), batch_first=True)
    assert_close(layer(x, torch.arange(6) < lengths[:, None]), expected)


def test_lstm_skips_padding_wherever_it_stands():
    layer, x = BiLSTM(WIDTH, 3), torch.randn(1, 5, WIDTH)
    mask = torch.tensor([[False, True, False, True, True]])
    assert_close(layer(x, mask)[mask], plain_lstm(layer, x[mask]))


def test_an_empty_query_is_attended_to_as_zero():
    x, query = torch.randn(1, 3, WIDTH), torch.randn(1, 2, WIDTH)
    nothing = torch.zeros(1, 2, dtype=torch.bool)
    out = BiAttention(WIDTH)(x, query, query_mask=nothing)
    assert_close(out, nn.functional.pad(x, (0, 3 * WIDTH)))
    out = GraphQueryAttention(WIDTH)(x[0], x[0], query, query_mask=nothing)
    assert out.isfinite().all()
    assert not out[:, WIDTH : 3 * WIDTH].any()


def test_nodes_may_come_in_any_order():
    layer, examples = CASES["graph"].draw([(40, 2), (0, 1), (35, 3)])
    h, x, query, batch, query_mask = CASES["graph"].arguments(examples)
    order = torch.randperm(len(h))
    shuffled = layer(h[order], x[order], query, batch[order], query_mask)
    assert_close(shuffled, layer(h, x, query, batch, query_mask)[order])


def test_one_huge_graph_does_not_pad_the_others():
    layer, examples = CASES["graph"].draw([(5000, 7)] + [(2, 7)] * 50)
    arguments, kept = CASES["graph"].arguments(examples), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t.numel()), lambda _: None):
        layer(*arguments)
    assert max(kept) < 2 * 5100 * 8  # twice the size of S


def test_misuse_is_named():
    nodes = torch.randn(3, WIDTH)
    with pytest.raises(ValueError, match="2 queries"):
        GraphQueryAttention(WIDTH)(nodes, nodes, torch.randn(2, 5, WIDTH))
    with pytest.raises(ValueError, match="odd"):
        SelfAttention(5, 2)


def test_a_shut_gate_changes_nothing_until_training_opens_it():
    torch.manual_seed(0)
    layer = NOIC(WIDTH, memory_channels=6, start_shut=True)
    x, memory = torch.randn(16, 3, WIDTH), torch.randn(16, 1, 6)
    wanted = memory[..., :WIDTH].relu()
    assert torch.equal(layer(x, memory), x)
    optimizer = torch.optim.Adam(layer.parameters(), lr=0.05)
    for _ in range(100):
        optimizer.zero_grad()
        (layer(x, memory) - wanted).square().mean().backward()
        optimizer.step()
    assert (layer(x, memory) - wanted).square().mean() < 0.05 * (x - wanted).square().mean()
    layer.reset_parameters()
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(layer(x, memory), x)


def test_the_explanation_accounts_for_the_output():
    layer, x, memory = NOIC(WIDTH), torch.randn(2, 5, WIDTH), torch.randn(2, 3, WIDTH)
    mask = torch.tensor([[True, False, True], [False, False, False]])
    share, attention = layer.explain(x, memory, mask)
    read = attention @ layer.project(memory).relu()
    assert_close(layer(x, memory, mask), (1 - share) * x + share * read)
    assert_close(attention.sum(-1), torch.tensor([[1.0], [0.0]]).expand(2, 5))
    assert torch.equal(layer(x, memory, mask)[1], x[1])


def test_graph_query_attention_takes_a_tokenizers_mask_and_a_lazy_width():
    x, query, batch = torch.randn(5, 6), torch.randn(2, 3, 6), torch.tensor([0, 0, 1, 1, 1])
    mask = torch.tensor([[1, 1, 0], [1, 0, 0]])
    lazy, loaded, plain = (GraphQueryAttention(width) for width in (-1, -1, 6))
    lazy.reset_parameters()
    with torch.inference_mode():
        out = lazy(x, x, query, batch, mask)
    lazy(x, x, query, batch, mask).sum().backward()
    assert lazy.out_channels == 24
    for twin in (loaded, plain):
        twin.load_state_dict(lazy.state_dict())
        assert twin(x, x, query, batch, mask.bool()).equal(out)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"query": torch.zeros(2, 3, 5)}, "6 channels on both sides, got 6, and 5 in the query"),
        ({"query": torch.zeros(3, 6)}, r"\[batch, length, channels\]"),
        ({"query_mask": torch.zeros(2, 3)}, "booleans or integers"),
        ({"query_mask": torch.ones(2, 4).bool()}, r"shape \[2, 3\]"),
        ({"x": torch.zeros(2, 1)}, "h and x of shape"),
        ({"batch": torch.tensor([0, 2])}, "from 0 to 1, got 2"),
    ],
)
def test_graph_query_attention_names_a_mistake(change, message):
    x = torch.zeros(2, 6)
    inputs = {"h": x, "x": x, "query": torch.zeros(2, 3, 6), "batch": torch.arange(2)}
    with pytest.raises(ValueError, match=message):
        GraphQueryAttention(6)(**inputs | change)
