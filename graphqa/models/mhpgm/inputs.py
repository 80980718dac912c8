"""A batch as the padded sequences that a generative model reads."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d, normalize, pad
from torch_geometric.data import Batch

from graphqa.example import Example
from graphqa.models.mhpgm.vocabulary import Context, Vocabulary, lower_words
from graphqa.models.tensors import padded
from graphqa.text.tokens import stop_words

NUM_MATCH_FEATURES = 14
_REACHES = (3, 10)
_STOP_WORD_WEIGHT = 0.15


@dataclass
class Text:
    ids: Tensor  # [batch, length], of `Context`
    vectors: Tensor  # [batch, length, channels], frozen
    mask: Tensor  # [batch, length]


@dataclass
class Inputs:
    contexts: list[Context]
    context: Text
    query: Text
    matches: Tensor | None  # [batch, length, NUM_MATCH_FEATURES]
    positions: Tensor  # [batch, length], where each token stands in the stored sequence


def pad_inputs(
    batch: Batch, examples: Sequence[Example], vocabulary: Vocabulary, matches: bool, focus: int
) -> Inputs:
    """With a `focus`, a question without candidates keeps only its most relevant sentences."""
    lengths, words = batch.context_length, [lower_words(example.question) for example in examples]
    vectors, mask = padded(batch.context_x, lengths)
    query_vectors, query_mask = padded(batch.query_x, batch.query_length)
    positions = torch.arange(mask.size(1), device=mask.device).expand_as(mask)
    places, _ = padded(torch.cat([batch.context_doc[:, None], batch.context_span], dim=1), lengths)

    found = None
    if matches or focus:
        telling = [[word[0].isalnum() and word not in stop_words() for word in q] for q in words]
        weight = _like(query_mask, telling).clamp(min=_STOP_WORD_WEIGHT) * query_mask
        found, relevance = _match_features(batch, vectors, query_vectors, mask, weight)
        limits = [mask.size(1) if e.candidates or not focus else focus for e in examples]
        if min(limits) < mask.size(1):
            order = relevance.masked_fill(~mask, -1).argsort(dim=1, descending=True, stable=True)
            kept = mask & (order.argsort(1) < lengths.new_tensor(limits)[:, None])
            positions, mask = padded(positions[kept], kept.sum(1))
            rows = torch.arange(len(mask), device=mask.device)[:, None]
            vectors, found, places = (part[rows, positions] for part in (vectors, found, places))

    contexts = [
        Context(vocabulary, example, own[real].tolist())
        for example, own, real in zip(examples, places, mask, strict=True)
    ]
    asked = [context.encode(question) for context, question in zip(contexts, words, strict=True)]
    return Inputs(
        contexts,
        context=Text(_like(mask, [context.ids for context in contexts]), vectors, mask),
        query=Text(_like(query_mask, asked), query_vectors, query_mask),
        matches=found if matches else None,
        positions=positions,
    )


def _like(mask: Tensor, rows: Sequence[Sequence[int]]) -> Tensor:
    """Whole numbers in the shape of `mask`, padded with 0."""
    table = np.zeros(mask.shape, np.int64)
    for target, row in zip(table, rows, strict=True):
        target[: len(row)] = row
    return torch.from_numpy(table).to(mask.device)


def _match_features(
    batch: Batch, context: Tensor, query: Tensor, mask: Tensor, query_weight: Tensor
) -> tuple[Tensor, Tensor]:
    """How well each token matches the question, and the relevance of its sentence.

    A small model is slow to find these itself.

    Args:
        context, query: The frozen vectors of both, padded.
        query_weight: `[batch, query_length]`; 0 on padding.
    """
    columns = [batch.context_word, batch.context_sentence, batch.context_capital]
    word, sentence, capitalised = padded(torch.stack(columns, 1), batch.context_length)[0].unbind(2)
    query_word, query_mask = padded(batch.query_word, batch.query_length)
    exact = (word[..., None] == query_word[:, None]) & mask[..., None] & query_mask[:, None]
    exact = exact.float()  # [batch, length, query_length]
    cosine = context @ normalize(query, dim=2).mT / context.norm(dim=2, keepdim=True).clamp(1e-6)
    cosine = cosine.float().clamp(min=0)
    # A word of the question that stands all over the context says little about where to look.
    weight = query_weight / (1 + exact.sum(1)).sqrt()  # [batch, query_length]
    weight = (weight / weight.sum(1, keepdim=True).clamp(min=1e-6))[:, None]

    matches = [capitalised.float(), exact.amax(2), cosine.amax(2)]
    for hits in (exact, torch.maximum(cosine, exact)):
        by_sentence = hits.new_zeros(len(hits), int(sentence.max()) + 1, hits.size(2))
        by_sentence.scatter_reduce_(1, sentence[..., None].expand_as(hits), hits, "amax")
        score = (by_sentence * weight).sum(2)  # [batch, sentences]
        lead = 2 * (score - score.amax(1, keepdim=True))
        matches += [score.gather(1, sentence), (3 * lead).exp().gather(1, sentence)]
    before, after = pad(score, (1, 0))[:, :-1], pad(score, (0, 1))[:, 1:]
    matches += [before.gather(1, sentence), after.gather(1, sentence)]

    hit = (exact * weight).sum(2)[:, None]  # [batch, 1, length]
    matches.append(4 * hit[:, 0])
    for reach in _REACHES:
        sums = 2 * reach * avg_pool1d(pad(hit, (reach, reach)), reach, stride=1)[:, 0]
        matches += [sums[:, : -reach - 1], sums[:, reach + 1 :]]  # to the left, and to the right
    # An answer often follows the sentence that matches, under a pronoun.
    relevance = torch.maximum(score, 0.85 * before).gather(1, sentence)
    return torch.stack(matches, dim=2) * mask[..., None], relevance
