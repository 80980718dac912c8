"""Gives graphs their vectors: `x`, `query_x` and `context_x`."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from graphqa.example import Example
from graphqa.graphs.question_graph import Fields
from graphqa.text.encoders import Encoder
from graphqa.text.spans import first_tokens, span_means
from graphqa.text.tokens import Tokens


def encode_texts(
    encoders: Sequence[Encoder],
    graphs: Sequence[tuple[Example, Fields]],
    tokens: Mapping[str, Tokens],
) -> dict[str, Tensor]:
    """The words' vectors of each text that a graph takes any from, all encoders' side by side."""
    needed = {
        text: tokens[text]
        for example, fields in graphs
        for text in [example.question, *_used_documents(example, fields).values()]
    }
    parts = [encoder.encode([*needed.values()]) for encoder in encoders]
    return {
        text: torch.cat([torch.empty(len(words), 0), *own], dim=1)
        for (text, words), *own in zip(needed.items(), *parts, strict=True)
    }


def vector_fields(example: Example, fields: Fields, vectors: Mapping[str, Tensor]) -> Fields:
    query = vectors[example.question]
    documents = [query[:0]] * len(example.documents)
    for doc, text in _used_documents(example, fields).items():
        documents[doc] = vectors[text]
    words, offsets = torch.cat([query[:0], *documents]), first_tokens(documents)
    starts, ends = (fields["token_span"] + offsets[fields["doc"], None]).unbind(1)
    found = {"x": span_means(words, starts, ends), "query_x": query}
    if "context_doc" in fields:
        found["context_x"] = words[fields["context_token"] + offsets[fields["context_doc"]]]
    return {name: tensor.half() for name, tensor in found.items()}


def _used_documents(example: Example, fields: Fields) -> dict[int, str]:
    used = (
        torch.cat([fields["doc"], fields["context_doc" if "context_doc" in fields else "doc"]])
        .unique()
        .tolist()
    )
    return {doc: example.documents[doc].content for doc in used}
