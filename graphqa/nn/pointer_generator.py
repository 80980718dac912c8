"""A decoder that writes words from a vocabulary or copies them from its context."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from graphqa.nn.similarity import at_least_float32, mask_or_all, zero_at_padding

# Stands for log 0, which would make gradients NaN. Millions of it still add up within float32.
_IMPOSSIBLE = -1e30
_FIRST_BONUS = (5.0, 2.0, -1.0)  # for the next place, the one after it, and a word already said


class DecoderState(NamedTuple):
    """A context, held once for each example, and some answers to it that are under way."""

    context: Tensor  # [batch, length, in_channels]
    keys: Tensor  # [batch, length, attention_channels], W_c c_i + b
    ids: Tensor  # [batch, length]
    mask: Tensor  # [batch, length]
    hidden: Tensor  # [batch, answers, hidden_channels], s_t
    cell: Tensor  # [batch, answers, hidden_channels]
    attended: Tensor  # [batch, answers, in_channels], a_t
    log_attention: Tensor  # [batch, answers, length], log α
    said: Tensor  # [batch, answers, length], which of the context's words the answer has used
    source: Tensor  # [batch, answers, length], where its last word came from

    def select(self, parents: Tensor) -> "DecoderState":
        """Goes on with the answers numbered in `parents`, `[batch, any number]`, as beams do."""
        rows = torch.arange(parents.size(0), device=parents.device)[:, None]
        own = ("hidden", "cell", "attended", "log_attention", "said", "source")
        return self._replace(**{name: getattr(self, name)[rows, parents] for name in own})

    def after(self, word_ids: Tensor) -> "DecoderState":
        """Notes which word, `[batch, answers]`, each answer went on with."""
        matches = (self.ids[:, None] == word_ids[..., None]) & self.mask[:, None]
        source = torch.where(matches, self.log_attention, _IMPOSSIBLE).softmax(-1) * matches
        return self._replace(said=self.said | matches, source=source)


class DecoderStep(NamedTuple):
    """What the decoder makes of the next word."""

    log_probs: Tensor  # [batch, answers, vocab_size + length], by id
    attention: Tensor  # [batch, answers, length]
    copy_probability: Tensor  # [batch, answers], p_2
    state: DecoderState


class PointerGenerator(nn.Module):
    """The decoder of Bauer, Wang and Bansal (2018), "Commonsense for Generative Multi-Hop Question
    Answering Tasks", after See, Liu and Manning (2017). With `x_t` the previous word's vector, and
    a context of vectors `c_i` for words `w_i`:

        s_t   = LSTM([x_t; a_{t−1}], s_{t−1})
        α_i   = softmax_i(vᵀ tanh(W_c c_i + W_s s_t + b));   a_t = Σ_i α_i c_i
        P_gen = softmax(W_gen s_t + b_gen)
        p     = softmax(W_a a_t + W_x x_t + W_s' s_t + b_ptr)
        P(w)  = p_1 P_gen(w) + p_2 Σ_{i: w_i = w} α_i

    Each example numbers its own words outside the vocabulary, from `vocab_size` up and below
    `vocab_size + length`; these can only be copied. With an empty context, `p_1 = 1`. All is
    worked out in log space, and an id that can be neither written nor copied gets about −1e30.

    `start` reads the context. Then a call scores known answers, or `step` writes new ones:

        state = decoder.start(context, context_ids, mask)
        log_likelihood = decoder(state, previous_words, targets, target_mask).sum(-1)
        log_probs, attention, copy_probability, state = decoder.step(state, previous_word)
        state = state.after(log_probs.argmax(-1))

    Args:
        in_channels: The width of the context.
        word_channels: The width of a word's vector. The caller owns the embedding.
        hidden_channels: The width of the LSTM.
        vocab_size: How many words can be written without copying.
        attention_channels: The width inside the attention; `hidden_channels` unless given.
        squash_switch: Puts the paper's σ inside the softmax of `p`, which holds it between 0.27
            and 0.73.
        track_copies: Goes beyond the paper, to copy whole phrases after little training. The LSTM
            also reads the context where the last word came from, and `s_t` sets a bonus in `α`
            for the two places after that and for words that were already said.

    Cost: O(length · (attention_channels + in_channels) + hidden_channels · vocab_size) for each
    word of each answer. An example's answers share its context.
    """

    def __init__(
        self,
        in_channels: int,
        word_channels: int,
        hidden_channels: int,
        vocab_size: int,
        attention_channels: int | None = None,
        *,
        squash_switch: bool = False,
        track_copies: bool = False,
    ) -> None:
        super().__init__()
        attention_channels = attention_channels or hidden_channels
        self.in_channels = in_channels
        self.hidden_channels = hidden_channels
        self.vocab_size = vocab_size
        self.squash_switch = squash_switch
        self.lstm = nn.LSTMCell(word_channels + in_channels * (1 + track_copies), hidden_channels)
        self.bonus = nn.Linear(hidden_channels, len(_FIRST_BONUS)) if track_copies else None
        self.key = nn.Linear(in_channels, attention_channels)
        self.query = nn.Linear(hidden_channels, attention_channels, bias=False)
        self.energy = nn.Linear(attention_channels, 1, bias=False)
        self.generate = nn.Linear(hidden_channels, vocab_size)
        self.switch = nn.Linear(in_channels + word_channels + hidden_channels, 2)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for layer in (self.lstm, self.key, self.query, self.energy, self.generate, self.switch):
            layer.reset_parameters()
        if self.bonus is not None:
            self.bonus.reset_parameters()
            self.bonus.bias.detach().copy_(torch.tensor(_FIRST_BONUS))

    def start(
        self, context: Tensor, ids: Tensor, mask: Tensor | None = None, hidden: Tensor | None = None
    ) -> DecoderState:
        """The state before the first word, from which any number of answers may set out.

        Args:
            context: `[batch, length, in_channels]`.
            ids: `[batch, length]`, the context's words.
            mask: `[batch, length]`, `True` on real tokens.
            hidden: `[batch, hidden_channels]`, the LSTM's first state; zero unless given.
        """
        mask = mask_or_all(mask, context)
        context = zero_at_padding(context, mask)
        zeros = context.new_zeros(context.size(0), 1, self.hidden_channels)
        nowhere = at_least_float32(context.new_zeros(context.size(0), 1, context.size(1)))
        return DecoderState(
            context=context,
            keys=self.key(context),
            ids=ids.masked_fill(~mask, 0),
            mask=mask,
            hidden=zeros if hidden is None else hidden[:, None],
            cell=zeros,
            attended=context.new_zeros(context.size(0), 1, self.in_channels),
            log_attention=nowhere,
            said=nowhere.bool(),
            source=nowhere,
        )

    def forward(
        self, state: DecoderState, words: Tensor, targets: Tensor, mask: Tensor | None = None
    ) -> Tensor:
        """The log-probability of each target word, given the true ones before it.

        Args:
            words: `[batch, answers, steps, word_channels]`, the vector of the word before each.
            targets: `[batch, answers, steps]`, ids.
            mask: `[batch, answers, steps]`, `True` on real words, which come first.

        Returns:
            `[batch, answers, steps]`, zero on padding.
        """
        if targets.size(2) == 0:
            return at_least_float32(words.sum(-1))
        mask = torch.ones_like(targets, dtype=torch.bool) if mask is None else mask
        words, targets = zero_at_padding(words, mask), targets.masked_fill(~mask, 0)

        # Only the recurrence needs a loop. The rest is done for all steps at once.
        trail = []
        for word, target in zip(words.unbind(2), targets.unbind(2), strict=True):
            state = self._advance(state, word)
            trail.append((state.hidden, state.attended, state.log_attention))
            if self.bonus is not None:
                state = state.after(target)
        hidden, attended, log_attention = (
            torch.stack(part, 2) for part in zip(*trail, strict=True)
        )

        log_write, log_copy = self._log_switch(attended, words, hidden, state.mask[:, None, None])
        known = targets < self.vocab_size
        written = self._log_generate(hidden).gather(-1, (targets * known)[..., None])[..., 0]
        is_target = state.ids[:, None, None] == targets[..., None]  # [..., steps, length]
        ways = [
            torch.where(known, log_write + written, _IMPOSSIBLE)[..., None],
            torch.where(is_target, log_copy[..., None] + log_attention, _IMPOSSIBLE),
        ]
        return torch.where(mask, torch.cat(ways, dim=-1).logsumexp(-1), 0)

    def step(self, state: DecoderState, word: Tensor) -> DecoderStep:
        """The next word's distribution, given the last one's `[batch, answers, word_channels]`."""
        state = self._advance(state, word)
        log_attention = state.log_attention
        log_write, log_copy = self._log_switch(
            state.attended, word, state.hidden, state.mask[:, None]
        )
        written = log_write[..., None] + self._log_generate(state.hidden)
        written = pad(written, (0, state.ids.size(1)), value=_IMPOSSIBLE)
        copied = log_copy[..., None] + log_attention  # [batch, answers, length]

        # A log-sum-exp for each id, over its writing and the places it can be copied from.
        ids = state.ids[:, None].expand_as(copied)
        peaks = written.detach().scatter_reduce(-1, ids, copied.detach(), "amax")
        sums = (written - peaks).exp().scatter_add(-1, ids, (copied - peaks.gather(-1, ids)).exp())
        return DecoderStep(peaks + sums.log(), log_attention.exp(), log_copy.exp(), state)

    def _advance(self, state: DecoderState, word: Tensor) -> DecoderState:
        """The state after reading `word`."""
        rows = word.shape[:2]
        said, source = state.said.expand(*rows, -1), state.source.expand(*rows, -1)
        if self.bonus is not None:
            word = torch.cat([word, source.to(state.context.dtype) @ state.context], dim=-1)
        attended, hidden, cell = (
            part.expand(*rows, -1).flatten(0, 1)
            for part in (state.attended, state.hidden, state.cell)
        )
        hidden, cell = self.lstm(torch.cat([word.flatten(0, 1), attended], dim=-1), (hidden, cell))
        hidden, cell = hidden.unflatten(0, rows), cell.unflatten(0, rows)

        features = (state.keys[:, None] + self.query(hidden)[:, :, None]).tanh_()
        energies = at_least_float32(self.energy(features)[..., 0])  # [batch, answers, length]
        if self.bonus is not None:
            places = [pad(source, (shift, 0))[..., :-shift] for shift in (1, 2)]
            bonus = self.bonus(hidden)[..., None] * torch.stack([*places, said.to(source.dtype)], 2)
            energies = energies + bonus.sum(2)
        padding = ~state.mask[:, None]
        log_attention = energies.masked_fill(padding, _IMPOSSIBLE).log_softmax(-1)
        log_attention = log_attention.masked_fill(padding, _IMPOSSIBLE)  # for an empty context
        attended = log_attention.exp().to(state.context.dtype) @ state.context
        return DecoderState(*state[:4], hidden, cell, attended, log_attention, said, source)

    def _log_generate(self, hidden: Tensor) -> Tensor:
        return at_least_float32(self.generate(hidden)).log_softmax(-1)

    def _log_switch(
        self, attended: Tensor, word: Tensor, hidden: Tensor, context_mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        """log p_1 and log p_2."""
        logits = at_least_float32(self.switch(torch.cat([attended, word, hidden], dim=-1)))
        log_p = (logits.sigmoid() if self.squash_switch else logits).log_softmax(-1)
        empty = ~context_mask.any(-1)
        return log_p[..., 0].masked_fill(empty, 0), log_p[..., 1].masked_fill(empty, _IMPOSSIBLE)
