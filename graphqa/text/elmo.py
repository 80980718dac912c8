"""ELMo (Peters et al. 2018, "Deep contextualized word representations") from its official files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import conv1d
from torch.nn.utils.rnn import pack_sequence

from graphqa.registry import register_encoder
from graphqa.text.elmo_files import Affine, LstmLayer, read_elmo
from graphqa.text.encoders import Encoder
from graphqa.text.tokens import Tokens

# The marks that follow the 256 bytes in the table of characters.
_TEXT_START, _TEXT_END, _WORD_START, _WORD_END, _PADDING = range(256, 261)

# These bound the working memory, which at the official size is some hundreds of megabytes.
_TEXTS_AT_ONCE = 64
_WORDS_AT_ONCE = 256
_STEPS_AT_ONCE = 32


@register_encoder("elmo")
class ElmoEncoder(Encoder):
    """A word's layers: its character network's output, twice over, then each biLM layer's.

    Each text is read whole, from a zero state. The original carries the state from one batch to
    the next, which makes a text's vectors depend on the texts before it.

    Args:
        name: A folder that holds one `*options.json` and one `*weights.hdf5`.
    """

    def __init__(self, name: str, settings: Any = None, device: torch.device | str = "cpu") -> None:
        super().__init__(name, settings, device)
        self._options, self._weights, self.fingerprint = read_elmo(Path(name), self.device)
        self.layers = self._options.lstm.n_layers + 1
        self.channels = 2 * self._options.lstm.projection_dim

    def encode(self, texts: Sequence[Tokens]) -> list[Tensor]:
        longest_first = sorted(range(len(texts)), key=lambda number: -len(texts[number]))
        vectors: dict[int, Tensor] = {}
        with torch.autocast(self.device.type, enabled=False):  # a training loop may have it on
            for start in range(0, len(texts), _TEXTS_AT_ONCE):
                numbers = longest_first[start : start + _TEXTS_AT_ONCE]
                batch = self._encode_sorted([texts[number] for number in numbers])
                vectors.update(zip(numbers, batch, strict=True))
        return [vectors[number] for number in range(len(texts))]

    def _encode_sorted(self, texts: Sequence[Tokens]) -> list[Tensor]:
        tokens = self._embed(texts)  # [all words and marks, width]
        places = torch.arange(len(tokens)).split([len(text) + 2 for text in texts])
        rightward = self._language_model(self._weights.rightward, tokens, places)
        leftward = self._language_model(self._weights.leftward, tokens, [p.flip(0) for p in places])
        halves = [half for layer in zip(rightward, leftward, strict=True) for half in layer]
        vectors = torch.cat([tokens, tokens, *halves], dim=1).cpu()
        return [vectors[place[1:-1]] for place in places]

    def _embed(self, texts: Sequence[Tokens]) -> Tensor:
        """The words of all texts, each text between its marks. A spelling is worked out once."""
        spellings: dict[tuple[int, ...], int] = {}
        rows = [
            spellings.setdefault(tuple(spelling), len(spellings))
            for text in texts
            for spelling in [[_TEXT_START], *map(_utf8, text.words), [_TEXT_END]]
        ]
        length = self._options.char_cnn.max_characters_per_token
        marked = [[_WORD_START, *spelling[: length - 2], _WORD_END] for spelling in spellings]
        padded = [word + [_PADDING] * (length - len(word)) for word in marked]
        characters = torch.tensor(padded, device=self.device)  # [spellings, length]
        return torch.cat([self._spell(part) for part in characters.split(_WORDS_AT_ONCE)])[rows]

    def _spell(self, characters: Tensor) -> Tensor:
        letters = self._weights.characters[characters].mT  # [words, embedding, length]
        pooled = [conv1d(letters, *kernel).amax(-1) for kernel in self._weights.convolutions]
        x = torch.cat(pooled, dim=1)  # [words, features]
        x = x.relu() if self._options.char_cnn.activation == "relu" else x.tanh()
        for gate, transform in self._weights.highways:
            x = torch.lerp(x, _apply(transform, x).relu(), _apply(gate, x).sigmoid())
        return _apply(self._weights.projection, x)  # [words, width]

    def _language_model(
        self, layers: Sequence[LstmLayer], tokens: Tensor, orders: Sequence[Tensor]
    ) -> list[Tensor]:
        """Each layer's output for each token, when each text is read in its order."""
        by_step, texts_left, *_ = pack_sequence(list(orders))
        x, back, outputs = tokens[by_step], by_step.argsort(), []
        for depth, layer in enumerate(layers):
            states = self._lstm(layer, x.split(texts_left.tolist()))
            x = x + states if depth and self._options.lstm.use_skip_connections else states
            outputs.append(x[back])
        return outputs

    def _lstm(self, layer: LstmLayer, steps: Sequence[Tensor]) -> Tensor:
        """An LSTM with a projection and clipping. A step has a row for each text not yet ended."""
        options = self._options.lstm
        from_input, from_state = layer.gates.weight.chunk(2)
        state = torch.zeros_like(steps[0])
        cell = state.new_zeros(len(state), options.dim)
        states = []
        for start in range(0, len(steps), _STEPS_AT_ONCE):
            window = steps[start : start + _STEPS_AT_ONCE]
            driven = torch.addmm(layer.gates.bias, torch.cat(list(window)), from_input)
            for gates in driven.split([len(step) for step in window]):
                rows = len(gates)
                admit, candidate, keep, show = gates.addmm_(state[:rows], from_state).chunk(4, 1)
                cell = keep.sigmoid() * cell[:rows] + admit.sigmoid() * candidate.tanh()
                cell = _clip(cell, options.cell_clip)
                state = _clip((show.sigmoid() * cell.tanh()) @ layer.projection, options.proj_clip)
                states.append(state)
        return torch.cat(states)


def _utf8(word: str) -> bytes:
    return word.encode(errors="ignore")


def _apply(layer: Affine, x: Tensor) -> Tensor:
    return torch.addmm(layer.bias, x, layer.weight)


def _clip(x: Tensor, limit: float | None) -> Tensor:
    return x.clamp_(-limit, limit) if limit else x
