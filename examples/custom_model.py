"""A model of your own, made of PyG's layers, on the graphs of `bag`.

graphqa fit STORE --code examples/custom_model.py --recipe examples/custom_model.toml --out RUN
"""

import torch
from torch import nn
from torch_geometric.nn import RGCNConv
from torch_geometric.utils import scatter, softmax

import graphqa


class MentionSettings(graphqa.Settings):
    channels: int = 32
    """The width of a mention's state."""
    layers: int = 3
    """Rounds of message passing."""


@graphqa.register_model("mention-rgcn")
class MentionRGCN(graphqa.Model):
    settings_type = MentionSettings
    needs_candidates = True

    def __init__(self, settings, layout, statistics):
        super().__init__(settings, layout, statistics)
        width = settings.channels
        self.input = nn.Linear(layout.channels["x"] + layout.channels["place"], width)
        self.convs = nn.ModuleList(RGCNConv(width, width, 2) for _ in range(settings.layers))
        self.output = nn.Linear(width, 1, bias=False)

    def mention_probabilities(self, batch):
        states = self.input(torch.cat([batch.x, batch.place], dim=1))
        for conv in self.convs:
            states = states + conv(states, batch.edge_index, batch.edge_type).relu()
        return softmax(self.output(states)[:, 0], batch.batch, num_nodes=batch.num_graphs)

    def forward(self, batch, examples):
        """Each example's loss. `entity` and `y` both count through `example.choices`."""
        right = self.mention_probabilities(batch) * (batch.entity == batch.y[batch.batch])
        return -(scatter(right, batch.batch, dim_size=batch.num_graphs) + 1e-9).log()

    def predict(self, batch, examples):
        mentions, predictions = self.mention_probabilities(batch), []
        for graph, example in enumerate(examples):
            own = batch.batch == graph
            shares = scatter(mentions[own], batch.entity[own], dim_size=len(example.choices))
            predictions.append(graphqa.Prediction.from_choices(example, shares.tolist()))
        return predictions

    def trace(self, batch, example, answer):
        """What `graphqa explain` highlights."""
        weights = self.mention_probabilities(batch).tolist()
        places = zip(batch.doc.tolist(), batch.span.tolist(), weights, strict=True)
        return graphqa.Trace([graphqa.Highlight(doc, *span, w) for doc, span, w in places])
