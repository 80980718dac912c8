"""A graph of your own: the entity graph of `bag`, with one more node feature and edge type.

graphqa build-graphs INPUT --code examples/custom_graph.py --recipe examples/custom_graph.toml \
    --out STORE
graphqa fit STORE --code examples/custom_graph.py --out RUN
"""

import torch

import graphqa


class NearbySettings(graphqa.EntityGraphSettings):
    window: int = 30
    """How many characters before a mention are searched for the question's words."""


@graphqa.register_builder("nearby-words")
class NearbyWords(graphqa.EntityGraphBuilder):
    settings_type = NearbySettings

    def graph(self, example):
        """The example comes without its gold answer, so no feature can give that away."""
        graph = super().graph(example)
        asked = set(example.question.lower().split())
        shares, previous_words = [], []
        for doc, (start, _) in zip(graph.doc.tolist(), graph.span.tolist(), strict=True):
            text = example.documents[doc].content
            before = text[max(start - self.settings.window, 0) : start].lower().split()
            shares.append(len(asked.intersection(before)) / len(asked))
            previous_words.append(before[-1] if before else "")

        # A feature is a number, or a row of numbers, for each node.
        graph.question_words = torch.tensor(shares)
        # An edge type is a group id for each node: mentions that follow the same word are joined.
        numbers = {word: number for number, word in enumerate(dict.fromkeys(previous_words))}
        graph.previous_word = torch.tensor([numbers[w] for w in previous_words], dtype=torch.long)
        return graph
