"""Ranks one question's passages with a trained retriever, and says how each was reached.

These are the steps of `PassageRetriever` again, in NumPy: on so small a graph PyTorch spends most
of its time on calling its kernels. A test holds the two equal.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from scipy.special import expit
from torch_geometric.data import Data

if TYPE_CHECKING:
    from graphqa.models.retriever import PassageRetriever

_LEAST_LIFT = 0.5  # the log-odds that an edge must add to count as the way to a passage


class Ranking(NamedTuple):
    """The nodes of one graph, best first, each with the edge that led to it or -1."""

    nodes: list[int]
    probabilities: list[float]
    edges: list[int]


class Ranker:
    def __init__(self, model: "PassageRetriever") -> None:
        self._model = model
        self._weights = {
            name: np.ascontiguousarray(own.cpu().float().numpy().T)
            for name, own in model.state_dict().items()
        }

    def rank(self, graph: Data) -> Ranking:
        with torch.inference_mode():
            own = self._model.encode(graph).cpu().float().numpy()
        names = ("matches", "term_x", "edge_index", "edge_attr", "walk_x")
        matches, term_x, (source, target), edge_attr, walk_x = (
            graph[name].cpu().numpy() for name in names
        )
        matches = matches.reshape(len(own), len(term_x), -1).transpose(0, 2, 1).copy()
        has_edges = self._model.settings.graph == "edges"
        padded = np.zeros((len(term_x) + 2, matches.shape[1] - 1), np.float32)
        covered, confidence = padded[1:-1], np.zeros(3, np.float32)
        received = np.zeros((len(own), 2, own.shape[1]), np.float32)  # the strongest, the latest
        edges, messages = np.zeros(0, int), own[:0]
        taken: list[int] = []
        logits, hidden = np.zeros(len(own), np.float32), np.zeros_like(own)
        is_open, steps = np.ones(len(own), bool), min(self._model.settings.steps, len(own))
        for number in range(steps):
            seen = np.concatenate([term_x, covered, padded[:-2], padded[2:]], axis=1)
            weights = 2 * np.sqrt(term_x[:, :1]) * expit(self._mlp("term_weights", seen))
            weights[:, 1::2] *= 1 - covered[:, :1]
            added = (matches.reshape(-1, len(term_x)) @ weights).reshape(len(own), -1)
            progress = self._mlp("progress", np.concatenate([weights.sum(0) / 3, confidence]))
            whole = alone = own + added @ self._weights["added.weight"] + progress
            if has_edges:
                whole = alone + received.reshape(len(own), -1) @ self._weights["received.weight"]
            # A passage keeps the score of the step that chose it.
            logits[is_open], hidden[is_open] = self._logits(whole)[is_open], alone[is_open]
            taken.append(chosen := int(np.where(is_open, logits, -np.inf).argmax()))
            is_open[chosen] = False
            if number + 1 == steps:
                break

            chance = expit(logits[chosen])
            covered += (1 - covered) * chance * matches[chosen, :-1].T
            confidence[:] = confidence[0] + chance / 2, chance, number / 2
            if has_edges:
                leaving = np.flatnonzero(source == chosen)
                here, there = source[leaving], target[leaving]
                ends = [edge_attr[leaving], _relu(whole[here]), _relu(alone[there])]
                inputs = np.concatenate([*ends, confidence[None, 1:].repeat(len(here), 0)], axis=1)
                sent = _relu(self._mlp("message", inputs)) * (0.2 + chance)
                received[:, 1] = 0
                for node, message in zip(there, sent, strict=True):
                    np.maximum(received[node], message, out=received[node])
                edges, messages = np.concatenate([edges, leaving]), np.concatenate([messages, sent])

        nodes = taken + [node for node in np.argsort(-logits).tolist() if is_open[node]]
        ways: dict[int, int] = {}
        if len(edges):
            # The way to a passage is the edge from an earlier one that alone lifts it the most.
            # One that the question itself found has none, unless the lift is clear.
            there, rank = target[edges], np.argsort(nodes)
            with_edge = hidden[there] + np.tile(messages, 2) @ self._weights["received.weight"]
            lifts = self._logits(with_edge) - self._logits(hidden[there])
            is_a_way = (lifts > _LEAST_LIFT) | (walk_x[there, 0] < 0.5)
            order = lifts.argsort()
            order = order[(is_a_way & (rank[source[edges]] < rank[there]))[order]]
            ways = dict(zip(there[order].tolist(), edges[order].tolist(), strict=True))
        return Ranking(nodes, expit(logits[nodes]).tolist(), [ways.get(node, -1) for node in nodes])

    def _logits(self, hidden: np.ndarray) -> np.ndarray:
        return self._mlp("output.1", _relu(hidden))[:, 0]

    def _mlp(self, name: str, inputs: np.ndarray) -> np.ndarray:
        own = self._weights
        hidden = _relu(inputs @ own[f"{name}.0.weight"] + own[f"{name}.0.bias"])
        return hidden @ own[f"{name}.2.weight"] + own[f"{name}.2.bias"]


def _relu(values: np.ndarray) -> np.ndarray:
    return np.maximum(values, 0)
