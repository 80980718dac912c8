"""A training step of `noic-paper`, against the same model written plainly. One thread.

Text and paths are real. The contextual vectors are noise as wide as ELMo's, which costs the same.
"""

import sys
from contextlib import ExitStack
from unittest.mock import patch

import torch
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from benchmarks.common import DATA, conceptnet_index, measured, print_table, race
from graphqa import read_examples
from graphqa.cli.allocator import keep_freed_memory
from graphqa.graphs.builder import build
from graphqa.graphs.question_graph import channels_of, from_fields
from graphqa.models.mhpgm.model import Mhpgm
from graphqa.nn import BiLSTM, SelfAttention
from graphqa.nn._similarity import TrilinearSimilarity
from graphqa.training.batches import Loader
from graphqa.training.recipe import Recipe

ELMO = {"contextual_layers": 3, "contextual_channels": 1024}


def packed_lstm(self, x, mask):
    both = torch.nn.LSTM(
        self.in_channels, self.out_channels // 2, bidirectional=True, device="meta"
    )
    weights = dict(self.rightward.named_parameters())
    weights |= {f"{name}_reverse": weight for name, weight in self.leftward.named_parameters()}
    packed = pack_padded_sequence(x, mask.sum(1), batch_first=True, enforce_sorted=False)
    output, _ = torch.func.functional_call(both, weights, (packed,))
    return pad_packed_sequence(output, batch_first=True, total_length=x.size(1))[0]


def concatenated_similarity(self, rows, columns, column_mask):
    a, b = torch.broadcast_tensors(rows[:, :, None], columns[:, None])
    # The layers add the rows' own term afterwards, where it does not cancel.
    weight = torch.cat([torch.zeros(rows.size(2)), self.column_weight, self.product_weight])
    return (torch.cat([a, b, a * b], dim=3) @ weight).masked_fill(~column_mask[:, None], -1e30)


def unfused_self_attention(self, x, mask):
    states = self.before(x, mask)
    attended = self.similarity(states, states, mask).softmax(2) @ states
    return x + self.after(torch.cat([attended, states, attended * states], dim=2), mask)


PLAIN = {
    BiLSTM: packed_lstm,
    TrilinearSimilarity: concatenated_similarity,
    SelfAttention: unfused_self_attention,
}


def print_step(kind, size, tokens):
    changes = {"encoder": "none", "conceptnet": conceptnet_index(), "dropout": 0}
    recipe = Recipe.load("noic-paper").updated({**changes, "max_context_tokens": tokens})
    examples = list(read_examples(DATA / "narrativeqa", split="train"))
    long = [e for e in examples if len(e.documents[0].text.split()) >= tokens]
    cpu, chosen = torch.device("cpu"), long[:: len(long) // size][:size]
    builder, _ = recipe.graph_config().open(cpu)
    graphs = [from_fields(fields) for _, fields in build(builder, chosen)]
    loaded = Loader(None, cpu).collate(graphs, chosen)
    batch = loaded.batch
    batch.context_x, batch.query_x = (
        torch.randn(len(x), 3072) for x in (batch.context_x, batch.query_x)
    )
    batch.concept_vector = torch.randn(len(batch.concept_x), ELMO["contextual_channels"])
    layout = builder.layout.model_copy(update={**ELMO, "channels": channels_of(batch)})
    settings = recipe.parts["model"]
    model = Mhpgm(settings, layout, Mhpgm.gather_statistics(settings, examples))
    optimizer, losses = torch.optim.Adam(model.parameters(), fused=True), []

    def step():
        optimizer.zero_grad()
        loss = model(batch, loaded.examples).mean()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())

    with ExitStack() as patches:
        for layer, forward in PLAIN.items() if kind == "plain" else ():
            patches.enter_context(patch.object(layer, "forward", forward))
        seconds = race({kind: step}, rounds=2 if size == 2 else 1)[kind]
    print(seconds, losses[0], losses[-1])


def rows():
    for kind, size, tokens in [("plain", 2, 400), ("ours", 2, 400), ("ours", 24, 1000)]:
        _, megabytes, output = measured("-m", "benchmarks.paper_step", kind, size, tokens)
        seconds, first, last = map(float, output.split())
        yield (
            kind,
            f"{size} × {tokens:,}",
            f"{seconds:.2f} s",
            f"{megabytes:,.0f} MB",
            f"{first:.4f}, {last:.4f}",
        )


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    keep_freed_memory()
    if len(sys.argv) > 1:
        print_step(sys.argv[1], *map(int, sys.argv[2:]))
    else:
        print_table(
            "A step of noic-paper",
            ["model", "batch", "time", "peak", "first and last loss"],
            rows(),
        )
