"""Beam search for a pointer-generator. A beam of one is greedy decoding."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from graphqa.models.mhpgm.vocabulary import END, START, UNKNOWN
from graphqa.nn import DecoderState, PointerGenerator

# The log-likelihood of an empty answer, which is given only if no word can be written or copied.
_NEVER = -1e9


@dataclass
class Written:
    """An answer's words without the end mark, and the token that each is likeliest to copy."""

    ids: list[int]
    sources: list[int]


def beam_search(
    decoder: PointerGenerator,
    embed: Callable[[Tensor], Tensor],
    state: DecoderState,
    *,
    beams: int,
    max_words: int,
    length_penalty: float,
) -> list[Written]:
    """Each example's best answer, by its log-likelihood over `length ** length_penalty`."""
    size, device = len(state.ids), state.ids.device
    rows = torch.arange(size, device=device)[:, None]
    words = torch.full((size, 1, 1), START, device=device)  # [batch, beams, steps]
    sources = torch.zeros_like(words)
    totals = torch.zeros(size, 1, device=device)  # [batch, beams]
    lengths = torch.zeros_like(totals)
    for step in range(max_words + 1):
        log_probs, _, _, state = decoder.step(state, embed(words[..., -1]))  # [batch, beams, ids]
        ended = words[..., -1] == END
        end = log_probs[..., END].masked_fill(ended, 0)
        log_probs[ended | (step == max_words)] = -torch.inf
        log_probs[..., [UNKNOWN, START]] = -torch.inf
        log_probs[..., END] = end if step else _NEVER

        lengths = lengths + ~ended
        options = totals[..., None] + log_probs
        merits = (options / lengths[..., None] ** length_penalty).flatten(1)
        best = merits.topk(min(beams, merits.size(1))).indices
        parents, chosen = best // log_probs.size(2), best % log_probs.size(2)
        totals, lengths = options.flatten(1).gather(1, best), lengths[rows, parents]
        state = state.select(parents).after(chosen)
        words = torch.cat([words[rows, parents], chosen[..., None]], dim=2)
        sources = torch.cat([sources[rows, parents], state.source.argmax(2, keepdim=True)], dim=2)
        if ((chosen == END) | (totals < _NEVER)).all():
            break
    answers = zip(words[:, 0, 1:].tolist(), sources[:, 0, 1:].tolist(), strict=True)
    return [Written(ids[: ids.index(END)], origins[: ids.index(END)]) for ids, origins in answers]
